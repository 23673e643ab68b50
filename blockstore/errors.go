package blockstore

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"tusker/blockstore/hadooprpc"
	"tusker/blockstore/internal/failover"
)

// Failures that the standard library has no name for.
var (
	// ErrIsDir means that a call for files was given a directory.
	ErrIsDir = errors.New("is a directory")
	// ErrNotDir means that a file is where a directory is needed.
	ErrNotDir = errors.New("not a directory")
	// ErrNotEmpty means that a directory to be removed or replaced has entries.
	ErrNotEmpty = errors.New("directory not empty")
	// ErrQuota means that a change would pass a directory's limit on names or space.
	ErrQuota = errors.New("quota exceeded")
	// ErrBusy means that a file has another writer, or is being recovered from one.
	ErrBusy = errors.New("file is being written")
	// ErrUnreadable means that every replica of a block is out of reach or corrupt.
	ErrUnreadable = errors.New("no replica can be read")
	// ErrUnavailable means that no namenode answered in time.
	ErrUnavailable = failover.ErrUnavailable
)

var errorOfClass = map[hadooprpc.Class]error{
	hadooprpc.ParentNotDirectory:      ErrNotDir,
	hadooprpc.PathIsNotDirectory:      ErrNotDir,
	hadooprpc.PathIsNotEmptyDirectory: ErrNotEmpty,
	hadooprpc.NSQuotaExceeded:         ErrQuota,
	hadooprpc.DSQuotaExceeded:         ErrQuota,
	hadooprpc.AlreadyBeingCreated:     ErrBusy,
	hadooprpc.RecoveryInProgress:      ErrBusy,
}

// A kindError keeps its own words, and also matches a more general error.
type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.error, e.kind} }

func errorOf(kind error, format string, args ...any) error {
	return kindError{fmt.Errorf(format, args...), kind}
}

// pathError says which operation on which file failed, if err is not nil.
func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := err.(*fs.PathError); ok { //nolint:errorlint // Only an outermost one would repeat the name.
		err = inner.Err
	}
	class := hadooprpc.ClassOf(err)
	if class == hadooprpc.AccessControl && strings.Contains(err.Error(), "is not a directory") {
		class = hadooprpc.ParentNotDirectory // HDFS's way to say so, on most calls.
	}
	if kind := errorOfClass[class]; kind != nil {
		err = kindError{err, kind}
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
