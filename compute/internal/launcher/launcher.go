// Package launcher runs users' processes on one node: it fetches their files,
// starts them through the executor plugin and says how they ended.
//
// Processes outlive the launcher. One opened on the same folder finds them
// again, with the exits of those that ended meanwhile. Nothing here is synced,
// because a loss of power takes the processes too.
//
// Each process that was started is listed until it has an exit and is
// forgotten, whatever goes wrong on the way.
package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"tusker/compute/internal/yarnpb"
	"tusker/coord/settings"
	"tusker/coord/wakeup"
	"tusker/plugins/executor"
	"tusker/plugins/host"
)

// The parts of a launcher's folder.
const (
	executorDir  = "executor"
	cacheDir     = "cache"
	processesDir = "containers"
)

// ErrClosed is Start's answer after Close.
var ErrClosed = errors.New("the launcher is shutting down")

// Config says where a launcher works, and with what.
type Config struct {
	Dir      string // absolute
	Executor string // a plugin spec; empty means process
	// Open reads a file of the cluster's file system as user.
	Open        func(ctx context.Context, user string, file *yarnpb.File) (io.ReadCloser, error)
	CacheBytes  int64
	UnpackBytes int64 // for each archive
	LogBytes    int64 // kept for each process
	LimitMemory bool
	// MemorySettings names how a process that outgrows its memory can be given more.
	MemorySettings string
	// Account is whom processes run as; nil means the daemon's own user.
	Account *executor.Account
	// Issuer is nil in an open cluster.
	Issuer *Issuer
	// Changed is called, with no lock held, when a process has ended.
	Changed func()
	// Gather, if set, is given the note of each process that is forgotten, to save its logs.
	// If the launcher closes first, the next one lists that process again.
	Gather func(ctx context.Context, note []byte) error
	Log    *slog.Logger
}

// Spec describes a process.
type Spec struct {
	ID     string // a file name; never used twice
	User   string
	Scope  string         // of its credentials; see trust.Identity
	Launch *yarnpb.Launch // its environment is the whole one, but for PWD, TMPDIR and its credentials
	Size   *yarnpb.Resources
	// LogDir receives stdout and stderr. It and SharedDirs are made if need be,
	// and are the caller's to remove.
	LogDir     string
	SharedDirs []string
	// Fault, if set, is why it cannot run, and becomes its exit.
	Fault error
	// Private files, by name, are written into the working directory.
	Private map[string][]byte
	// OwnLogs gives it the folder that [Launcher.OwnLogDir] describes.
	OwnLogs bool
	// Note is the caller's, and comes back in Status even after a restart.
	Note []byte
}

// Status is the state of a process.
type Status struct {
	ID       string
	Note     []byte
	Stopping bool
	Exit     *yarnpb.Exit // nil until it has ended
}

// Launcher is safe for concurrent use.
type Launcher struct {
	config   Config
	executor *host.Executor
	cache    *cache

	ctx        context.Context // ends at Close
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	mu          sync.Mutex
	processes   map[string]*process
	directories []string // for credentials
}

// Open starts the executor plugin and reattaches to the folder's processes.
func Open(ctx context.Context, config Config) (*Launcher, error) {
	if err := makePassable(config.Account, filepath.Join(config.Dir, processesDir), filepath.Join(config.Dir, cacheDir)); err != nil {
		return nil, err
	}
	files, err := openCache(filepath.Join(config.Dir, cacheDir), config)
	if err != nil {
		return nil, err
	}
	plugin, err := host.OpenExecutor(ctx, config.Executor, filepath.Join(config.Dir, executorDir), host.Options{Log: config.Log})
	if err != nil {
		return nil, err
	}
	if config.Account != nil && !plugin.SwitchesAccount() {
		return nil, errors.Join(fmt.Errorf("the executor %s cannot run containers as another user: use one that can, or, if it confines them itself, set %s to root",
			config.Executor, settings.ContainerAccount.Key()), plugin.Close())
	}
	l := &Launcher{config: config, executor: plugin, cache: files, processes: map[string]*process{}}
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if err := l.reattach(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("reattach to containers: %w", err), l.Close())
	}
	if config.Issuer != nil {
		l.findDirectories(ctx)
		l.goroutines.Go(l.keepCredentials)
	}
	return l, nil
}

// Close leaves the processes running.
func (l *Launcher) Close() error {
	l.mu.Lock()
	l.cancel()
	l.mu.Unlock()
	l.goroutines.Wait()
	return l.executor.Close()
}

// KillAll kills the processes of the closed launcher whose folder is dir.
func KillAll(ctx context.Context, dir string) error {
	return host.KillContainers(ctx, filepath.Join(dir, executorDir))
}

// Idle reports whether the closed launcher whose folder is dir surely has no processes.
func Idle(dir string) bool {
	entries, err := os.ReadDir(filepath.Join(dir, processesDir))
	return errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0
}

// Outage returns why no process can be started for now, or nil.
func (l *Launcher) Outage() error { return l.executor.Outage() }

// WorkDir returns the working directory that the process id has, or will have.
func (l *Launcher) WorkDir(id string) string { return filepath.Join(l.dirOf(id), "work") }

func (l *Launcher) tempDir(id string) string { return filepath.Join(l.dirOf(id), "tmp") }

func (l *Launcher) dirOf(id string) string { return filepath.Join(l.config.Dir, processesDir, id) }

// Start lists the process and launches it in the background, unless it is
// listed already. A failure to launch it is its exit.
func (l *Launcher) Start(spec Spec) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return ErrClosed
	}
	if l.processes[spec.ID] != nil {
		return nil
	}
	p := l.list(spec.ID, record{Format: recordFormat, LogDir: spec.LogDir, Cache: filepath.Base(l.cache.dir), Note: spec.Note})
	if l.config.LimitMemory {
		p.record.MemoryMiB = spec.Size.GetMemoryMib()
	}
	if p.record.Account = l.config.Account; l.config.Issuer != nil {
		p.record.User, p.record.Scope = spec.User, spec.Scope
	}
	// Recorded before Start returns, so that a crash cannot lose it silently.
	err := writeRecord(l.dirOf(spec.ID), p.record)
	if err == nil {
		err = errors.Join(l.issue(p), l.reserveLogs(spec))
	}
	l.goroutines.Go(func() {
		if err == nil {
			err = l.launch(p, spec)
		}
		if err != nil {
			l.end(p, p.notLaunched(err))
			return
		}
		l.watch(p)
	})
	return nil
}

// Stop has a process killed with its children. An unknown id is ignored.
func (l *Launcher) Stop(id string) { l.stop(id, errStopped) }

// Evict is Stop with a reason, which the process's exit then gives.
func (l *Launcher) Evict(id, reason string) {
	l.stop(id, fmt.Errorf("%w, because %s", errStopped, reason))
}

func (l *Launcher) stop(id string, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.processes[id]; p != nil {
		p.stop(cause)
	}
}

// Forget takes a process that has ended off the list, and removes its folder.
func (l *Launcher) Forget(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.processes[id]
	if p == nil || p.exit == nil || l.ctx.Err() != nil {
		return
	}
	delete(l.processes, id)
	p.stop(nil)
	l.goroutines.Go(func() {
		<-p.swept
		var err error
		if l.config.Gather != nil {
			err = l.config.Gather(l.ctx, p.record.Note)
		}
		if l.ctx.Err() != nil {
			return
		}
		// A start whose answer was lost with the plugin may have left a process, which only this ends.
		failure := l.discard(l.ctx, id)
		for errors.Is(failure, host.ErrUnavailable) && wakeup.After(l.ctx, retryPause) == nil {
			failure = l.discard(l.ctx, id)
		}
		if err = errors.Join(err, failure); err != nil && l.ctx.Err() == nil {
			l.config.Log.Warn("cannot clean up after a container", "container", id, "error", err)
		}
	})
}

// List returns the processes in order of id.
func (l *Launcher) List() []Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	statuses := make([]Status, 0, len(l.processes))
	for _, id := range slices.Sorted(maps.Keys(l.processes)) {
		p := l.processes[id]
		statuses = append(statuses, Status{ID: id, Note: p.record.Note, Stopping: p.stopped(), Exit: p.exit})
	}
	return statuses
}

func (l *Launcher) list(id string, r record) *process {
	p := &process{id: id, record: r, swept: make(chan struct{})}
	p.wanted, p.stop = context.WithCancelCause(l.ctx)
	l.processes[id] = p
	return p
}

func (l *Launcher) discard(ctx context.Context, id string) error {
	if err := l.executor.Remove(ctx, id); err != nil {
		return err
	}
	return removeTree(l.dirOf(id))
}

// reattach watches every process that has a record. Whatever else it finds was
// being started or discarded when the last launcher died.
func (l *Launcher) reattach(ctx context.Context) error {
	ids, err := l.executor.Recover(ctx)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Join(l.config.Dir, processesDir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		r, err := readRecord(l.dirOf(id))
		if errors.Is(err, errNoRecord) {
			err = l.discard(ctx, id)
		} else if err == nil {
			p := l.list(id, r)
			l.goroutines.Go(func() { l.watch(p) })
		}
		if err != nil {
			return err
		}
	}
	return l.removeOldCaches()
}
