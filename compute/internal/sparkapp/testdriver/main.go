// Command testdriver is a driver that integration tests steer through a local folder:
//
//	testdriver FOLDER
//
// Attempt N starts an executor, stages a folder, and writes "APPLICATION PID NODE"
// to FOLDER/ready-N. It then obeys FOLDER/order-N, even if it has been fenced:
// "publish" gets another executor and publishes /NAME, where NAME is the
// folder's; "exit" exits without a verdict; anything else is its failure.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"tusker/blockstore"
	"tusker/compute/internal/sparkapp"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
)

const executorArgument = "executor"

func main() {
	if os.Args[1] == executorArgument {
		time.Sleep(time.Hour)
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	s, err := sparkapp.Open(ctx, sparkapp.Options{Name: "steered"})
	if err == nil {
		err = drive(ctx, s, os.Args[1])
		err = errors.Join(err, s.Finish(ctx, err))
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func drive(ctx context.Context, s *sparkapp.Session, folder string) error {
	local := func(name string) string { return filepath.Join(folder, fmt.Sprint(name, "-", s.Env.Attempt)) }
	output := "/" + filepath.Base(folder)
	staging := fmt.Sprint(output, "-staging-", s.Env.Attempt)
	err := errors.Join(
		startExecutor(s),
		s.NoteStaging(ctx, staging),
		s.Files.Mkdir(ctx, staging, 0o755),
		s.Files.WriteFile(ctx, s.Scratch+"/output", fmt.Append(nil, s.Env.Attempt), blockstore.CreateOptions{NoParents: true}),
		renameio.WriteFile(local("ready"), fmt.Appendln(nil, s.Env.Application, os.Getpid(), s.Env.Node), 0o600),
	)
	var order []byte
	for err == nil && len(order) == 0 {
		time.Sleep(10 * time.Millisecond)
		order, _ = os.ReadFile(local("order")) // It is missing until the test has decided.
		err = ctx.Err()
	}
	switch {
	case err != nil:
		return err
	case string(order) == "exit":
		os.Exit(3)
	case string(order) != "publish":
		return errors.New(string(order))
	}
	if err := s.Files.Rename(ctx, s.Scratch+"/output", output); err != nil {
		err = errors.Join(err, s.NoteStaging(ctx, staging))
		return errors.Join(err, renameio.WriteFile(local("refused"), []byte(err.Error()), 0o600))
	}
	fmt.Println("published by attempt", s.Env.Attempt, "with", s.Settings.Map()["greeting"], os.Args[2:])
	return startExecutor(s)
}

func startExecutor(s *sparkapp.Session) error {
	s.Master.Ask(yarnclient.Ask{Size: &yarnpb.Resources{MemoryMib: 128}})
	for event := range s.Master.Events() {
		if granted, ok := event.(yarnclient.Granted); ok {
			s.Master.Start(granted.Container, &yarnpb.Launch{Command: []string{sparkapp.Program, executorArgument}, Files: s.Env.Files})
			return nil
		}
	}
	return s.Master.Err()
}
