// Package storage is the contract between a datanode and the plugin behind one
// of its volumes. A plugin is a program whose main function calls [Serve].
//
// A backend holds immutable objects under keys that are never reused. It knows
// nothing of blocks or checksums, and the datanode verifies whatever it reads.
// An object is listed whole or not at all. On a durable volume, the effect of a
// call that returned nil survives a power cut.
//
// The process may be killed at any moment, and a call whose reply was lost is
// made again, so every call but Put must be safe to repeat. Calls arrive
// concurrently.
package storage

import (
	"context"
	"fmt"
	"io"

	"tusker/plugins/internal/bridge"
)

// These errors keep their identity, and their wrapping text, across the
// process boundary. Any other error arrives as text alone.
var (
	// ErrNotFound means that no object has the key.
	ErrNotFound = bridge.ErrNoObject
	// ErrExists means that the key is taken.
	ErrExists = bridge.ErrObjectExists
	// ErrNoSpace means that the volume has no room for the object.
	ErrNoSpace = bridge.ErrNoSpace
	// ErrInvalid means that a request is malformed, such as by a bad key.
	ErrInvalid = bridge.ErrInvalidStorage
)

// Backend is what every storage plugin implements.
type Backend interface {
	// Info describes the volume. The answer never changes.
	Info() Info
	// Put stores the size bytes of content. It stores nothing if content fails
	// or has another length, and returns ErrExists if the key is taken.
	Put(ctx context.Context, key string, size int64, content io.Reader) error
	// Get reads length bytes from offset, or fewer if the object ends first.
	// It reports a missing object itself, not through the reader.
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	// Delete removes objects, ignoring those that do not exist.
	Delete(ctx context.Context, keys ...string) error
	// List visits every object, in any order, and stops at visit's first error.
	// Objects put or deleted meanwhile may be missed. It must return an error
	// rather than end early: only a listing that returns nil is believed.
	List(ctx context.Context, visit func(Object) error) error
	// Usage is called with every heartbeat, so it should be cheap.
	Usage(ctx context.Context) (Usage, error)
	// Close releases the volume.
	Close() error
}

// LocalFiles is the tuned path, for a Backend that keeps each object as one
// plain file on the datanode's machine. No data then crosses the plugin.
//
// Staged files are named relative to Info.StagingDir, by the rules for keys.
// After a power cut during a move, the file may be found in both places.
type LocalFiles interface {
	// Adopt syncs a staged file and moves it under key, durably: the caller
	// needs no fsync of its own, and must not write to the file afterwards.
	// It succeeds if the move has already happened.
	Adopt(ctx context.Context, staged, key string) error
	// Release moves an object back to the staging folder, durably, so that it
	// can be appended to. It succeeds if the move has already happened.
	Release(ctx context.Context, key, staged string) error
	// Locate returns the absolute path of an object's file, for reading only.
	// The path holds until the object is deleted or released.
	Locate(ctx context.Context, key string) (string, error)
}

// Info is what a volume declares about itself.
type Info struct {
	// Durable says that objects survive a restart of the machine.
	Durable bool
	// Shared names what the volume has in common with other nodes' volumes,
	// such as "s3://bucket". Replicas on volumes that give the same name are
	// not independent copies. It is empty for a node's own disk.
	Shared string
	// StagingDir is set if and only if the backend implements LocalFiles. It is
	// an existing folder on the objects' file system, given as an absolute path.
	// Its content is the datanode's: the backend never cleans it.
	StagingDir string
}

// Object is one entry of a listing.
type Object struct {
	Key  string
	Size int64
}

// Usage is a volume's space in bytes. Used counts objects only.
type Usage struct {
	Capacity, Used, Available int64
}

// MaxKeyBytes leaves room for a suffix within a file name's 255 bytes.
const MaxKeyBytes = 200

// CheckKey returns ErrInvalid unless key is 1 to MaxKeyBytes ASCII letters,
// digits, dots, hyphens and underscores, and does not start with a dot. Such a
// key is safe as a file name and in a URL. Serve passes no other to a backend.
func CheckKey(key string) error {
	if !bridge.ValidName(key, MaxKeyBytes) {
		return fmt.Errorf("%w: key %.64q is not 1 to %d of A-Z a-z 0-9 . _ - with no leading dot", ErrInvalid, key, MaxKeyBytes)
	}
	return nil
}
