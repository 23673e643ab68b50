package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tusker/coord"
	"tusker/coord/wakeup"
	"tusker/roles/internal/daemon"
)

const (
	logFile = "tusker.log"
	// stopTimeout is how long a child has between SIGTERM and SIGKILL.
	stopTimeout = 10 * time.Second
	// A child that ran for steadyAfter is restarted without the delay that earlier deaths built up.
	steadyAfter     = time.Minute
	maxRestartDelay = 30 * time.Second
)

// Daemon is one daemon of a local cluster.
type Daemon struct {
	Name string

	config  daemon.Config
	process atomic.Pointer[os.Process] // nil for a daemon inside this process
	killed  atomic.Bool
	stop    context.CancelFunc
	done    chan struct{}
}

func (c *Cluster) launch(name string, config daemon.Config) *Daemon {
	config.Dir = filepath.Join(c.folder.Path, name)
	ctx, stop := context.WithCancel(context.Background())
	d := &Daemon{Name: name, config: config, stop: stop, done: make(chan struct{})}
	go func() {
		defer close(d.done)
		if c.options.Nodes > 0 {
			c.supervise(ctx, d)
		} else if err := daemon.Run(ctx, config); err != nil {
			c.fail(err)
		}
	}()
	return d
}

// supervise runs d as a child process until ctx ends.
func (c *Cluster) supervise(ctx context.Context, d *Daemon) {
	delays := backoff.NewExponentialBackOff()
	delays.MaxInterval = maxRestartDelay
	for {
		started := time.Now()
		err := d.runChild(ctx)
		if ctx.Err() != nil || d.killed.Load() {
			return
		}
		select {
		case <-c.ready:
		default:
			c.fail(fmt.Errorf("%s did not start: %w", d.Name, err))
			return
		}
		slog.Warn("a daemon died", "daemon", d.Name, "cause", err, "restart", c.options.Restart)
		if !c.options.Restart {
			return
		}
		if time.Since(started) > steadyAfter {
			delays.Reset()
		}
		if wakeup.After(ctx, delays.NextBackOff()) != nil {
			return
		}
	}
}

// runChild runs `tusker serve` once, and returns why it ended.
func (d *Daemon) runChild(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(d.config.Dir, 0o755); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(d.config.Dir, logFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()

	child := exec.CommandContext(ctx, self, d.arguments()...)
	child.Stdout, child.Stderr = log, log
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C reaches only us, and we stop the children in order.
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	child.WaitDelay = stopTimeout
	if _, err := child.StdinPipe(); err != nil { // It closes if we are killed, which --attached acts on.
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	d.process.Store(child.Process)
	if err := child.Wait(); child.ProcessState.ExitCode() == 1 {
		return lastWords(log, err)
	}
	return fmt.Errorf("%v; its log is %s", child.ProcessState, log.Name())
}

func (d *Daemon) arguments() []string {
	var roles []string
	for _, r := range d.config.Roles {
		roles = append(roles, string(r))
	}
	args := []string{"serve", "--attached", "--role", strings.Join(roles, ","), "--dir", d.config.Dir,
		"--etcd", strings.Join(d.config.Endpoints, ","), "--rack", d.config.Rack, "--web-port", strconv.Itoa(d.config.WebPort)}
	if d.config.PortBase != daemon.UsualPorts {
		args = append(args, "--port-base", strconv.Itoa(d.config.PortBase))
	}
	for key, value := range d.config.Settings.Declared() {
		args = append(args, "-D", key+"="+value)
	}
	return args
}

// lastWords returns the error line with which a daemon ended its log, or else exit.
func lastWords(log *os.File, exit error) error {
	const tailBytes, marker = 4096, "\ntusker: "
	info, err := log.Stat()
	if err != nil {
		return errors.Join(exit, err)
	}
	tail := make([]byte, min(info.Size(), tailBytes))
	if _, err := log.ReadAt(tail, info.Size()-int64(len(tail))); err != nil {
		return errors.Join(exit, err)
	}
	text := "\n" + string(tail)
	if i := strings.LastIndex(text, marker); i >= 0 {
		return errors.New(strings.TrimSpace(text[i+len(marker):]))
	}
	return exit
}

// PID returns the id of the process in which the daemon runs, or last ran.
func (d *Daemon) PID() int {
	if process := d.process.Load(); process != nil {
		return process.Pid
	}
	return os.Getpid()
}

// Rack returns the daemon's rack.
func (d *Daemon) Rack() string { return d.config.Rack }

// Runs reports whether m is a role of the daemon's current process.
func (d *Daemon) Runs(m coord.Member) bool {
	return m.PID == d.PID() && filepath.Dir(m.Dir) == d.config.Dir
}

// Kill ends a child process and its containers with SIGKILL, as if its machine had lost power.
// It is not restarted.
func (d *Daemon) Kill() error {
	d.killed.Store(true)
	if err := d.process.Load().Kill(); err != nil {
		return fmt.Errorf("killing %s: %w", d.Name, err)
	}
	<-d.done
	return daemon.KillContainers(d.config.Dir)
}
