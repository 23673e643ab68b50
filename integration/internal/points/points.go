// Package points lets a test hold, break and count the processes of a user's
// program at named points, through files in the folder $FAULTS.
package points

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"tusker/compute/mapreduce"
)

// Reach does what the file POINT.plan says. Its nth word is for the nth process
// or task to get here, which leaves its process id in POINT.n, counting from 1.
func Reach(point string) error {
	base := filepath.Join(os.Getenv("FAULTS"), point)
	plan, err := os.ReadFile(base + ".plan")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for i, action := range strings.Fields(string(plan)) {
		// A link is made in one step, contents included, and only if it is new.
		err := os.Symlink(fmt.Sprint(os.Getpid()), fmt.Sprint(base, ".", i+1))
		if err == nil {
			return act(action, base)
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// Count is Reach, but first notes "PID NODE" under POINT.count.
func Count(point string) error {
	if err := Note(point+".count", fmt.Sprint(os.Getpid(), " ", os.Getenv("TUSKER_NODE"))); err != nil {
		return err
	}
	return Reach(point)
}

// Note adds a line to a file, in one step.
func Note(name, line string) error {
	file, err := os.OpenFile(filepath.Join(os.Getenv("FAULTS"), name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}

// await returns once POINT.open exists.
func await(base string, meanwhile func()) {
	for _, err := os.Stat(base + ".open"); err != nil; _, err = os.Stat(base + ".open") {
		meanwhile()
		time.Sleep(10 * time.Millisecond)
	}
}

// hang waits for a child that outlasts any test, and whose process id is in POINT-child.1.
func hang(base string) error {
	fmt.Fprintln(os.Stderr, "last words before hanging")
	child := exec.Command("sleep", "3600")
	if err := child.Start(); err != nil {
		return err
	}
	if err := os.Symlink(fmt.Sprint(child.Process.Pid), base+"-child.1"); err != nil {
		return err
	}
	return child.Wait()
}

func act(action, base string) error {
	switch action {
	case "pass":
	case "error":
		fmt.Fprintln(os.Stderr, "last words before the error")
		return errors.New("planned error")
	case "panic":
		panic("planned panic")
	case "vanish":
		if err := syscall.Kill(os.Getpid(), syscall.SIGKILL); err != nil {
			return err
		}
		select {}
	case "measure":
		checkMemory()
	case "wait":
		await(base, func() {})
	case "work":
		await(base, mapreduce.Progress)
	case "hang":
		return hang(base)
	default:
		return fmt.Errorf("unknown action %q", action)
	}
	return nil
}

// checkMemory panics if the process has ever held more than its container was granted.
func checkMemory() {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	peakMiB := int(usage.Maxrss >> 10)
	if runtime.GOOS == "darwin" { // which counts bytes, not KiB
		peakMiB >>= 10
	}
	grantMiB, badGrant := strconv.Atoi(os.Getenv("TUSKER_MEMORY_MIB"))
	if err := errors.Join(err, badGrant); err != nil || peakMiB > grantMiB {
		panic(fmt.Sprintf("used %d MiB of %d (%v)", peakMiB, grantMiB, err))
	}
}

// Logged makes each log message a point, so that a test can stop the master
// between two steps without a hook in the product.
type Logged struct{ slog.Handler }

// Handle logs the message, and then reaches it.
func (h Logged) Handle(ctx context.Context, record slog.Record) error {
	return errors.Join(h.Handler.Handle(ctx, record), Reach(strings.ReplaceAll(record.Message, " ", "-")))
}
