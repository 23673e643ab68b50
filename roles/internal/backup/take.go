// Package backup takes a cluster's metadata into one file, and makes a cluster from such a file.
//
// The file holds etcd's lasting keys as they were at one moment, and an image of the namespace from
// just after, so the files that those records name are in it. It appears whole or not at all, and
// is read through before anything is done with it. Memory does not grow with its size.
//
// A restore keeps the cluster's id, so the datanodes' folders still belong to it, and numbers all
// that is new from a base which the lost cluster cannot have reached.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"tusker/blockstore/storeadmin"
	"tusker/coord"
	"tusker/coord/durable"
)

const (
	// attempts is how often a backup starts, if failovers or etcd's compactions keep ending it.
	attempts = 5
	// recordsLimit outlasts an election in etcd, and the reading of all that it can hold.
	recordsLimit = 5 * time.Minute
)

// Take writes a backup of a running cluster to path, and opens it. It replaces only an earlier backup.
func Take(ctx context.Context, cluster *coord.Cluster, path string) (*Backup, error) {
	if err := write(ctx, cluster, path); err != nil {
		return nil, err
	}
	return Open(path)
}

func write(ctx context.Context, cluster *coord.Cluster, path string) error {
	if err := cluster.RequireNode(); err != nil {
		return err
	}
	if err := checkReplaceable(path); err != nil {
		return err
	}
	namenode, err := storeadmin.NewClient(cluster)
	if err != nil {
		return err
	}
	defer namenode.Close()
	records := func(visit func(coord.Entry) error) error {
		limited, cancel := context.WithTimeout(ctx, recordsLimit)
		defer cancel()
		if err := cluster.Durable(limited, storeadmin.InImage(), visit); err != nil {
			return fmt.Errorf("copying etcd's records: %w", err)
		}
		return nil
	}
	for range attempts {
		err = replace(path, func(w io.Writer) error {
			header := Header{Cluster: cluster.ID(), Taken: time.Now().UTC().Truncate(time.Second)}
			return encode(w, header, records, func(w io.Writer) error { return namenode.WriteImage(ctx, w) })
		})
		if !errors.Is(err, coord.ErrCompacted) && !errors.Is(err, storeadmin.ErrInterrupted) {
			return err
		}
	}
	return fmt.Errorf("%w, in the last of %d attempts; try again", err, attempts)
}

func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file: name the file that is to hold the backup", path)
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(magic))))
	if err == nil && string(start) != magic {
		return fmt.Errorf("%s exists and is not a backup: choose another name, or delete it", path)
	}
	return err
}

// replace makes what fill produces the file at path, whole and durably, for its owner alone.
func replace(path string, fill func(io.Writer) error) (err error) {
	dir := filepath.Dir(path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer func() { err = errors.Join(err, file.Cleanup()) }()
	if err := fill(file); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return durable.SyncDir(dir)
}
