package replica

import (
	"errors"
	"io"
	"os"

	"tusker/coord/durable"
)

// fileSystem is all that the store asks of local disks. It is narrow so that
// tests can stand in one that loses whatever was not synced.
type fileSystem interface {
	Open(path string, flag int) (handle, error)
	Rename(from, to string) error
	Remove(path string) error
	List(dir string) ([]string, error)
	SyncDir(dir string) error
}

// handle is an open file.
type handle interface {
	io.ReadSeekCloser
	io.ReaderAt
	io.WriterAt
	Truncate(size int64) error
	Sync() error
}

// osFileSystem returns bare *os.File handles, which a socket can sendfile from.
type osFileSystem struct{}

func (osFileSystem) Open(path string, flag int) (handle, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (osFileSystem) Rename(from, to string) error { return os.Rename(from, to) }

func (osFileSystem) Remove(path string) error { return os.Remove(path) }

func (osFileSystem) List(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	names, err := f.Readdirnames(0)
	return names, errors.Join(err, f.Close())
}

func (osFileSystem) SyncDir(dir string) error {
	return durable.SyncDir(dir)
}
