package sparkapp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"tusker/blockstore"
	"tusker/compute/internal/submission"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
	"tusker/coord/settings"
)

// Submit runs the program at that local path as a supervised driver. It prints
// the application's id on stdout if i.Detach is set. Otherwise it waits, tells
// of restarts on stderr, and copies the last driver's standard output to stdout;
// if ctx ends, the application is killed.
func Submit(ctx context.Context, program string, args []string, i submission.Invocation, stdout, stderr io.Writer) error {
	s, err := settings.Load(i.ConfDir, i.Defines)
	if err != nil {
		return err
	}
	cluster, err := coord.Discover(ctx)
	if err != nil {
		return err
	}
	defer cluster.Close()
	files, err := blockstore.NewClient(cluster, blockstore.Options{Settings: s})
	if err != nil {
		return err
	}
	defer files.Close()
	id, err := registrar{cluster, files, s}.supervise(ctx, program, args, i)
	if err != nil {
		return err
	}
	if i.Detach {
		_, err := fmt.Fprintln(stdout, id)
		return err
	}
	yarn, err := yarnclient.New(cluster)
	if err != nil {
		return err
	}
	defer yarn.Close()
	f := follower{id: id, yarn: yarn, files: files, stdout: stdout, stderr: stderr}
	return f.follow(ctx)
}

func (r registrar) supervise(ctx context.Context, program string, args []string, i submission.Invocation) (id string, err error) {
	application, err := r.describe(ctx, filepath.Base(program), program, i.Files, i.Archives)
	if err != nil {
		return "", err
	}
	// The site files stay on this machine, and so do other programs' keys in them.
	declared, passed := r.settings.Declared(), submission.Invocation{Supervised: true}
	for _, key := range slices.Sorted(maps.Keys(declared)) {
		passed.Defines = append(passed.Defines, key+"="+declared[key])
	}
	passed.Defines = append(passed.Defines, i.Defines...)
	value, err := passed.Encode()
	if err != nil {
		return "", err
	}
	application.Supervised = true
	application.MasterSize = &yarnpb.Resources{MemoryMib: settings.DriverMemory.Get(r.settings) >> 20}
	application.Master.Command = append(application.Master.Command, args...)
	application.Master.Environment = map[string]string{submission.Spark.Variable: value}
	err = r.register(ctx, application)
	return application.Id, err
}

// follower tells a person how a supervised application fares.
type follower struct {
	id             string
	yarn           *yarnclient.Client
	files          *blockstore.Client
	stdout, stderr io.Writer

	started, failed int32 // the latest attempts that have been told of
	waiting         string
}

func (f *follower) say(format string, args ...any) {
	fmt.Fprintf(f.stderr, "%s: %s\n", f.id, fmt.Sprintf(format, args...))
}

func (f *follower) follow(ctx context.Context) error {
	f.say("submitted")
	report, err := f.yarn.Wait(ctx, f.id, f.tell)
	if err != nil && ctx.Err() != nil {
		killing, cancel := afterwards(ctx)
		defer cancel()
		if _, err = f.yarn.Kill(killing, f.id, "its submitter was interrupted"); err == nil {
			return fmt.Errorf("%s was killed: %w", f.id, context.Cause(ctx))
		}
	}
	if err != nil {
		return fmt.Errorf("%s may still be running; `tusker app kill` ends it: %w", f.id, err)
	}
	err = f.showOutput(ctx, report)
	switch {
	case report.Succeeded():
		return err
	case report.State == yarnpb.State_STATE_KILLED:
		return errors.Join(fmt.Errorf("%s was killed: %s", f.id, report.Outcome.GetDiagnostics()), err)
	}
	return errors.Join(fmt.Errorf("%s failed: %s", f.id, report.Outcome.GetDiagnostics()), err)
}

func (f *follower) tell(report *yarnpb.Report) {
	for _, attempt := range report.Attempts {
		if attempt.Number > f.started {
			verb := "restarted"
			if f.started = attempt.Number; f.started == 1 {
				verb = "started"
			}
			f.say("driver %s on node %s (attempt %d)", verb, attempt.Container.GetNode().GetId(), attempt.Number)
		}
		if attempt.Exit != nil && attempt.Number > f.failed {
			f.failed = attempt.Number
			f.say("attempt %d failed: %.300s", attempt.Number, strings.Join(strings.Fields(attempt.Exit.Describe()), " "))
		}
	}
	if report.Waiting != f.waiting && report.Waiting != "" {
		f.say("waiting: %s", report.Waiting)
	}
	f.waiting = report.Waiting
}

// showOutput copies the last driver's standard output. A node or file system that is away does not undo the application's
// work, so that is only a warning. Output that breaks off is an error, because it could be taken for the whole.
func (f *follower) showOutput(ctx context.Context, report *yarnpb.Report) error {
	if len(report.Attempts) == 0 {
		return nil
	}
	out := &watchedWriter{to: f.stdout}
	switch err := f.copyOutput(ctx, report.Attempts[len(report.Attempts)-1].Container, out); {
	case err == nil:
	case out.begun || ctx.Err() != nil:
		return fmt.Errorf("%s has ended, but its driver's output is cut short; try `tusker app logs`: %w", f.id, err)
	default:
		f.say("its driver's output cannot be shown; try `tusker app logs`: %v", err)
	}
	return nil
}

func (f *follower) copyOutput(ctx context.Context, driver *yarnpb.Container, w io.Writer) error {
	logs, err := f.yarn.Logs(ctx, f.files, f.id, func(err error) { f.say("%v", err) })
	for _, log := range logs {
		if log.Container == driver.GetId() && log.Stream == "stdout" {
			return f.yarn.CopyLog(ctx, f.files, f.id, log, w)
		}
	}
	if err != nil {
		return err
	}
	// A node lists even the empty logs of a container that it has launched.
	return fmt.Errorf("node %s has not handed it over", driver.GetNode().GetId())
}

// watchedWriter knows whether it has been written to.
type watchedWriter struct {
	to    io.Writer
	begun bool
}

func (w *watchedWriter) Write(data []byte) (int, error) {
	w.begun = true
	return w.to.Write(data)
}
