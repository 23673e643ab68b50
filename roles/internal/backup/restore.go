package backup

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"tusker/coord"
	"tusker/coord/durable"
)

const (
	// clockMargin is how far the clocks of the lost cluster may have been ahead of this one.
	clockMargin = time.Hour

	// restoreLimit leaves time to start the other members of etcd by hand.
	restoreLimit = 30 * time.Minute

	// What one of etcd's transactions takes.
	batchRecords = 100
	batchBytes   = 512 << 10

	// stagedFile is the backup in a daemon's folder that its next start restores.
	stagedFile = "restore.backup"
)

var errSlow = fmt.Errorf("the restore did not finish within %v: check that most of etcd's members are running, and repeat it", restoreLimit)

// base returns a number that nothing can have reached since the backup. It is the clock's
// microseconds, because no counter advances a million times a second; so it also outruns a cluster
// that an earlier restore made, of which nothing may be left to ask.
func (b *Backup) base(now time.Time) (int64, error) {
	elapsed := now.Sub(b.Taken)
	if elapsed < -time.Minute {
		return 0, fmt.Errorf("this host's clock says %s, which is before the backup was taken at %s: set it right, since new ids are counted from it",
			now.UTC().Format(time.DateTime), b.Taken.UTC().Format(time.DateTime))
	}
	return max(now.Add(clockMargin).UnixMicro(), int64(b.Image.Highest())+max(elapsed.Microseconds(), 0)), nil
}

// Restore makes the backup's cluster in an empty etcd that is running, or about to.
func (b *Backup) Restore(ctx context.Context, access coord.Access) error {
	base, err := b.base(time.Now())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, restoreLimit, errSlow)
	defer cancel()
	from := coord.Restoration{Base: base, Backup: hex.EncodeToString(b.sum[:])}
	return access.Restore(ctx, b.Cluster, from, b.Bytes(), func(ctx context.Context, r *coord.Restorer) error {
		var batch []coord.Entry
		size := 0
		_, _, err := b.read(func(e coord.Entry) (err error) {
			if size += len(e.Key) + len(e.Value); len(batch) == batchRecords || size > batchBytes {
				err, batch, size = r.Put(ctx, batch...), nil, len(e.Key)+len(e.Value)
			}
			batch = append(batch, e)
			return err
		})
		if err == nil {
			err = r.Put(ctx, batch...)
		}
		if err == nil {
			err = b.Image.Plant(ctx, r, b.image())
		}
		if err != nil {
			return err
		}
		return b.verify() // The file may have been written to meanwhile.
	})
}

// Stage leaves a copy of the backup in a daemon's folder, for RestoreStaged.
func (b *Backup) Stage(dir string) error {
	if _, err := b.base(time.Now()); err != nil {
		return err
	}
	return replace(filepath.Join(dir, stagedFile), func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(b.whole, 0, b.Bytes()))
		return err
	})
}

// Staged reports whether a backup waits in a daemon's folder.
func Staged(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, stagedFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// MoveStaged moves a staged backup, if there is one, to another folder.
func MoveStaged(from, to string) error {
	if !Staged(from) {
		return nil
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	return os.Rename(filepath.Join(from, stagedFile), filepath.Join(to, stagedFile))
}

// RestoreStaged restores the backup that waits in a daemon's folder, if there is one, and deletes it.
// Several daemons may hold the same backup; the first restores it.
func RestoreStaged(ctx context.Context, dir string, access coord.Access) error {
	path := filepath.Join(dir, stagedFile)
	b, err := Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer b.Close()
	if err := b.Restore(ctx, access); err == nil {
		slog.Info("restored the cluster from a backup", "taken", b.Taken, "names", b.Image.Names())
	} else if !errors.Is(err, coord.ErrRestored) {
		return fmt.Errorf("restoring %s, which can be deleted to start without it: %w", path, err)
	}
	return errors.Join(os.Remove(path), durable.SyncDir(dir))
}
