package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tusker/compute/internal/yarnpb"
	"tusker/coord/trust"
	"tusker/plugins/executor"
	"tusker/plugins/host"
)

const (
	stderrTailBytes = 4 << 10
	retryPause      = 250 * time.Millisecond
	// pluginPatience is how long a start waits for a plugin that is down.
	pluginPatience = time.Minute

	overMemory = "killed because its processes used more than the %d MiB of memory that it was granted: ask for more, with %s"
)

var errStopped = errors.New("the container was stopped")

type process struct {
	id     string
	record record
	wanted context.Context // ends with errStopped at Stop, and otherwise at Close
	stop   context.CancelCauseFunc
	exit   *yarnpb.Exit  // guarded by Launcher.mu
	swept  chan struct{} // closed once it has ended and its working directory is gone
}

func (p *process) stopped() bool { return errors.Is(context.Cause(p.wanted), errStopped) }

func (p *process) exitWith(code int, diagnostics string) *yarnpb.Exit {
	return &yarnpb.Exit{Container: p.id, Code: int32(code), Diagnostics: yarnpb.Clip(strings.TrimSpace(diagnostics), yarnpb.MaxDiagnosticsBytes)}
}

func (p *process) notLaunched(err error) *yarnpb.Exit {
	switch {
	case p.stopped():
		return p.exitWith(yarnpb.ExitStopped, context.Cause(p.wanted).Error())
	case errors.Is(err, host.ErrUnavailable):
		return p.exitWith(yarnpb.ExitLost, err.Error())
	}
	return p.exitWith(yarnpb.ExitLaunchFailed, err.Error())
}

func (l *Launcher) launch(p *process, spec Spec) error {
	if err := cmp.Or(spec.Fault, spec.Launch.Check()); err != nil {
		return err
	}
	work, temp := l.WorkDir(p.id), l.tempDir(p.id)
	account := p.record.Account
	// One that is left from a process of the same id may hold that process's links, which must not be followed.
	if err := os.Mkdir(work, 0o700); err != nil {
		return fmt.Errorf("cannot make a fresh working folder: %w", err)
	}
	root, err := os.OpenRoot(work)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, dir := range append([]string{temp}, spec.SharedDirs...) {
		if err := errors.Join(makePassable(account, filepath.Dir(dir)), os.MkdirAll(dir, 0o700), give(account, dir)); err != nil {
			return err
		}
	}
	command := slices.Clone(spec.Launch.Command)
	for _, file := range spec.Launch.Files {
		// Where names ignore case, one could lead through an archive's link although it has passed the check.
		if err := root.MkdirAll(filepath.Dir(file.Name), 0o700); err != nil {
			return fmt.Errorf("cannot place %s: %w", file.Name, err)
		}
		open := func(ctx context.Context) (io.ReadCloser, error) { return l.config.Open(ctx, spec.User, file) }
		if err := l.cache.link(p.wanted, p.id, keyOf(p, spec, file), file, filepath.Join(work, file.Name), open); err != nil {
			return fmt.Errorf("cannot fetch %s from %s: %w", file.Name, file.Path, err)
		}
		if command[0] == file.Name {
			command[0] = "./" + file.Name
		}
	}
	for name, content := range spec.Private {
		if err := writePrivate(root, name, content, account); err != nil {
			return fmt.Errorf("cannot write %s: %w", name, err)
		}
	}
	if spec.OwnLogs {
		if err := l.makeOwnLogs(p); err != nil {
			return err
		}
	}
	if err := giveFolders(account, work); err != nil {
		return err
	}
	variables := map[string]string{"TMPDIR": temp}
	if account != nil {
		variables["HOME"] = work
	}
	maps.Copy(variables, spec.Launch.Environment)
	variables["PWD"] = work
	if l.config.Issuer != nil {
		variables[trust.Variable] = l.credentialsOf(p.id)
	}
	start := executor.Spec{
		ID: p.id, Command: command, Dir: work, LogDir: spec.LogDir, LogLimit: l.config.LogBytes,
		MemoryBytes: p.record.MemoryMiB << 20, VCores: int(spec.Size.GetVcores()), Account: account,
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		start.Env = append(start.Env, name+"="+variables[name])
	}
	if err := p.wanted.Err(); err != nil {
		return err
	}
	// Stop must not interrupt this, or it could not tell whether there is something to kill.
	_, err = backoff.Retry(l.ctx, func() (int, error) {
		pid, err := l.executor.Start(l.ctx, start)
		if err != nil && !errors.Is(err, host.ErrUnavailable) {
			err = backoff.Permanent(err)
		}
		return pid, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(retryPause)), backoff.WithMaxElapsedTime(pluginPatience))
	return err
}

// writePrivate refuses a name that is taken, which may be a link into the cache.
func writePrivate(root *os.Root, name string, content []byte, account *executor.Account) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close(), give(account, file.Name()))
}

// watch waits for a started process to end, and kills it when it is stopped.
func (l *Launcher) watch(p *process) {
	running, ended := context.WithCancel(l.ctx)
	defer ended()
	l.goroutines.Go(func() { l.killWhenStopped(running, p) })

	exit, err := l.executor.Wait(l.ctx, p.id)
	switch {
	case errors.Is(err, executor.ErrNotFound):
		l.end(p, p.exitWith(yarnpb.ExitLost, "the node restarted before the container was launched"))
	case err != nil:
		l.end(p, p.exitWith(yarnpb.ExitLost, err.Error()+l.stderrTail(p)))
	case exit.OverMemory:
		l.end(p, p.exitWith(yarnpb.ExitOverMemory, fmt.Sprintf(overMemory, p.record.MemoryMiB, l.config.MemorySettings)+l.stderrTail(p)))
	case exit.Code == 0:
		l.end(p, p.exitWith(0, ""))
	case exit.Signal == syscall.SIGKILL && p.stopped():
		l.end(p, p.exitWith(yarnpb.ExitStopped, context.Cause(p.wanted).Error()+l.stderrTail(p)))
	case exit.Signal != 0:
		l.end(p, p.exitWith(exit.Code, fmt.Sprintf("ended by signal %d (%v)%s", exit.Signal, exit.Signal, l.stderrTail(p))))
	default:
		l.end(p, p.exitWith(exit.Code, l.stderrTail(p)))
	}
}

func (l *Launcher) killWhenStopped(running context.Context, p *process) {
	select {
	case <-running.Done():
		return
	case <-p.wanted.Done():
	}
	for p.stopped() {
		err := l.executor.Signal(running, p.id, syscall.SIGKILL)
		if err == nil || running.Err() != nil {
			return
		}
		l.config.Log.Warn("cannot kill a container yet", "container", p.id, "error", err)
		time.Sleep(retryPause)
	}
}

func (l *Launcher) stderrTail(p *process) string {
	tail, err := host.TailLog(p.record.LogDir, "stderr", stderrTailBytes)
	if err != nil {
		return "\ncannot read its stderr: " + err.Error()
	}
	return "\n" + string(tail)
}

// end publishes the exit first, because others wait for the room, and only then
// frees the disk.
func (l *Launcher) end(p *process, exit *yarnpb.Exit) {
	defer close(p.swept)
	if l.ctx.Err() != nil {
		return // the launcher is closing; the process may well be running
	}
	l.mu.Lock()
	p.exit = exit
	l.mu.Unlock()
	l.config.Changed()
	if err := errors.Join(l.keepOwnLogs(p), removeTree(l.WorkDir(p.id)), removeTree(l.tempDir(p.id)), os.RemoveAll(l.credentialsOf(p.id)), l.cache.release(p.id)); err != nil {
		l.config.Log.Warn("cannot remove a container's working directory", "container", p.id, "error", err)
	}
}
