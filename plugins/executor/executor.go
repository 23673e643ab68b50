// Package executor is the contract between a daemon that runs users' code and
// the plugin that starts it. A plugin is a program whose main function calls
// [Serve].
//
// Containers outlive the plugin and its daemon. A backend therefore keeps what
// it knows in the folder that it is opened with, and a successor opened on that
// folder answers for the same containers. The daemon saves a container's id
// before starting it, and repeats any call whose reply was lost. Calls arrive
// concurrently.
package executor

import (
	"context"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"tusker/plugins/internal/bridge"
)

// These errors keep their identity, and their wrapping text, across the
// process boundary. Any other error arrives as text alone.
var (
	// ErrNotFound means that the id was never started, or has been removed.
	ErrNotFound = bridge.ErrNoContainer
	// ErrLost means that a container is gone and left no exit status.
	ErrLost = bridge.ErrLost
	// ErrCannotRun means that the command is at fault, not the node: it is
	// missing, say, or not executable.
	ErrCannotRun = bridge.ErrCannotRun
	// ErrInvalid means that a request is malformed; see Spec.Check.
	ErrInvalid = bridge.ErrInvalidExecutor
)

// Backend is what every executor plugin implements.
type Backend interface {
	// Start runs a container and returns its main process's id, or 0 if that
	// has no meaning. An id runs at most once until it is removed: a repeated
	// Start gives the first answer, even if the container has ended.
	Start(ctx context.Context, spec Spec) (pid int, err error)
	// Wait blocks until the main process has ended, all that it left behind has
	// been killed and the logs are complete. It may be called any number of times.
	Wait(ctx context.Context, id string) (Exit, error)
	// Signal reaches every process of a container. It does nothing to one that
	// has ended.
	Signal(ctx context.Context, id string, signal syscall.Signal) error
	// Usage measures a container. It is zero for one that has ended.
	Usage(ctx context.Context, id string) (Usage, error)
	// Recover lists the ids of all containers, running or ended, that have been
	// started and not removed.
	Recover(ctx context.Context) ([]string, error)
	// Remove kills a container if it still runs and forgets its id, ignoring an
	// unknown one. Spec.Dir and Spec.LogDir are left to the daemon.
	Remove(ctx context.Context, id string) error
	// Close releases the backend and leaves its containers running.
	Close() error
}

// AccountSwitcher is a Backend that can obey Spec.Account. Any other is never
// given one, and a daemon that must keep containers from running as root refuses it.
type AccountSwitcher interface {
	// SwitchesAccount reports whether Start obeys Spec.Account.
	SwitchesAccount() bool
}

// Account is a user of the node, with one group.
type Account struct {
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
}

// DefaultLogLimit applies when Spec.LogLimit is zero.
const DefaultLogLimit = 100 << 20

// Spec describes a container. Its standard input is empty.
type Spec struct {
	// ID is 1 to 200 of A-Z a-z 0-9 . _ - and does not start with a dot.
	ID string
	// Command is run without a shell. A program with a slash in its name is
	// relative to Dir; any other is looked up in Env's PATH.
	Command []string
	// Env is the environment, as KEY=value. Nothing is inherited, though a
	// backend may add variables of its own.
	Env []string
	// Dir is the working folder, an absolute path that must exist.
	Dir string
	// LogDir, an absolute path, is created if need be. It receives the files
	// stdout and stderr, whose older output moves to stdout.1 and stderr.1.
	LogDir string
	// LogLimit caps the bytes of those four files together; the newest are kept.
	LogLimit int64
	// MemoryBytes and VCores are the container's grant, for backends that can
	// enforce it. Zero means no limit.
	MemoryBytes int64
	VCores      int
	// Account, if set, is whom the command runs as, with no other groups. The
	// logs and the backend's state stay the plugin's own.
	Account *Account
}

// Check returns ErrInvalid for a malformed Spec. Serve passes none to a backend.
func (s Spec) Check() error {
	switch {
	case len(s.Command) == 0:
		return fmt.Errorf("%w: container %s has no command", ErrInvalid, s.ID)
	case !filepath.IsAbs(s.Dir) || !filepath.IsAbs(s.LogDir):
		return fmt.Errorf("%w: container %s needs absolute working and log folders", ErrInvalid, s.ID)
	case s.LogLimit < 0 || s.MemoryBytes < 0 || s.VCores < 0:
		return fmt.Errorf("%w: container %s has a negative limit", ErrInvalid, s.ID)
	}
	return checkID(s.ID)
}

const maxIDBytes = 200

func checkID(id string) error {
	if !bridge.ValidName(id, maxIDBytes) {
		return fmt.Errorf("%w: id %.64q is not 1 to %d of A-Z a-z 0-9 . _ - with no leading dot", ErrInvalid, id, maxIDBytes)
	}
	return nil
}

// Exit is how a container's main process ended.
type Exit struct {
	// Code is the exit status, or 128 plus Signal, so only success gives 0.
	Code int
	// Signal is the signal that ended the process, or 0.
	Signal syscall.Signal
	// OverMemory means that the container was killed for outgrowing Spec.MemoryBytes.
	OverMemory bool
}

// Usage is the sum over a container's processes.
type Usage struct {
	CPU         time.Duration
	MemoryBytes int64 // resident
	Processes   int
}
