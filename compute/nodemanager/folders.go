package nodemanager

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"tusker/compute/internal/launcher"
	"tusker/compute/internal/yarnpb"
	"tusker/coord/wakeup"
)

// sweepInterval is how often old logs are looked for.
const sweepInterval = time.Minute

// folders holds what applications keep on the node beyond their containers'
// lives: shuffle output until they end, and logs for a while after.
type folders struct {
	shuffleRoot, logRoot string
	logRetention         time.Duration
	log                  *slog.Logger
	wake                 chan struct{}

	mu      sync.Mutex
	live    map[string]string // to their users, where known
	retired []string          // their shuffle output is yet to be removed
}

func openFolders(dir string, logRetention time.Duration, log *slog.Logger) (*folders, error) {
	f := &folders{
		shuffleRoot: filepath.Join(dir, "shuffle"), logRoot: filepath.Join(dir, "logs"), logRetention: logRetention,
		log: log, wake: make(chan struct{}, 1), live: map[string]string{},
	}
	if err := errors.Join(os.MkdirAll(f.shuffleRoot, 0o700), os.MkdirAll(f.logRoot, 0o700)); err != nil {
		return nil, err
	}
	ids, err := applicationsIn(f.shuffleRoot)
	for _, id := range ids {
		f.live[id] = f.recallOwner(id)
	}
	return f, err
}

// recallOwner relies on an application's logs staying for as long as its shuffle folder.
func (f *folders) recallOwner(application string) string {
	containers, _ := os.ReadDir(filepath.Join(f.logRoot, application)) // Without them, its outputs are made again.
	for _, c := range containers {
		if user := launcher.OwnerOfLogs(f.logDir(application, c.Name())); user != "" {
			return user
		}
	}
	return ""
}

func (f *folders) owner(application string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.live[application]
}

func applicationsIn(root string) (ids []string, err error) {
	entries, err := os.ReadDir(root)
	for _, entry := range entries {
		if yarnpb.CheckApplicationID(entry.Name()) == nil {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

func (f *folders) shuffleDir(application string) string {
	return filepath.Join(f.shuffleRoot, application)
}

func (f *folders) logDir(application, container string) string {
	return filepath.Join(f.logRoot, application, container)
}

func (f *folders) add(application, user string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.live[application] = cmp.Or(f.live[application], user)
}

func (f *folders) applications() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.live))
}

// retire leaves the removal to sweep, so that heartbeats never wait for a disk.
func (f *folders) retire(application string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, live := f.live[application]; live {
		delete(f.live, application)
		f.retired = append(f.retired, application)
	}
	wakeup.Send(f.wake)
}

// sweep removes what is no longer needed, until ctx ends.
func (f *folders) sweep(ctx context.Context) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
			err = f.removeRetired(time.Now())
		case now := <-ticker.C:
			err = f.removeOldLogs(now)
		}
		if err != nil {
			f.log.Warn("cannot clean up after an application", "error", err)
		}
	}
}

// removeRetired also dates each application's logs, to start their retention.
func (f *folders) removeRetired(now time.Time) (err error) {
	f.mu.Lock()
	retired := f.retired
	f.retired = nil
	f.mu.Unlock()
	for _, id := range retired {
		if dating := os.Chtimes(filepath.Join(f.logRoot, id), now, now); !errors.Is(dating, fs.ErrNotExist) {
			err = errors.Join(err, dating)
		}
		err = errors.Join(err, os.RemoveAll(f.shuffleDir(id)))
	}
	return err
}

func (f *folders) removeOldLogs(now time.Time) error {
	ids, err := applicationsIn(f.logRoot)
	if err != nil {
		return err
	}
	for _, id := range ids {
		// The shuffle folder is there for as long as the application is.
		if _, statErr := os.Stat(f.shuffleDir(id)); !errors.Is(statErr, fs.ErrNotExist) {
			continue
		}
		info, logErr := os.Stat(filepath.Join(f.logRoot, id))
		if logErr == nil && now.Sub(info.ModTime()) > f.logRetention {
			logErr = os.RemoveAll(filepath.Join(f.logRoot, id))
		}
		err = errors.Join(err, logErr)
	}
	return err
}
