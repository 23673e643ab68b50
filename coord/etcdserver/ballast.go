package etcdserver

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"golang.org/x/sys/unix"

	"tusker/coord/wakeup"
)

const (
	// lowWater is two of etcd's log segments, each of which it allocates whole.
	lowWater        = 128 << 20
	ballastInterval = 200 * time.Millisecond
)

// ballast is a file that holds room for etcd, which exits if a write fails. It is given up when the disk is
// nearly full, and taken again once there is plenty.
type ballast struct {
	path string
	size int64
}

func (b ballast) keep(ctx context.Context, dir string) {
	for complained := false; wakeup.After(ctx, ballastInterval) == nil; {
		err := b.adjustTo(dir)
		if err != nil && !complained {
			slog.Warn("cannot keep disk space in reserve for etcd", "file", b.path, "error", err)
		}
		complained = err != nil
	}
}

func (b ballast) adjustTo(dir string) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return err
	}
	return b.adjust(int64(disk.Bavail * uint64(disk.Bsize)))
}

func (b ballast) adjust(free int64) error {
	info, err := os.Stat(b.path)
	switch {
	case err == nil && free < lowWater:
		slog.Error("the disk is nearly full, so etcd has been given its reserve: free some space", "file", b.path, "free", free)
		return os.Remove(b.path)
	case err == nil && info.Size() != b.size:
		return os.Remove(b.path)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case b.size == 0 || free < 2*b.size+lowWater:
		return nil
	}
	file, err := os.OpenFile(b.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fileutil.Preallocate(file, b.size, true), file.Close())
}
