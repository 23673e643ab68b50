//go:build !linux

package shortcircuit

import (
	"errors"
	"os"
)

// Lend fails.
func Lend(*os.File, Address) (Identity, error) { return Identity{}, errors.ErrUnsupported }

// A Mailbox cannot be made here.
type Mailbox struct{ Address Address }

// NewMailbox fails.
func NewMailbox() (*Mailbox, error) { return nil, errors.ErrUnsupported }

// Take fails.
func (*Mailbox) Take(Identity) (*File, error) { return nil, errors.ErrUnsupported }

// Close does nothing.
func (*Mailbox) Close() {}

// A File cannot be had here.
type File struct{}

// ReadCached fails.
func (*File) ReadCached([]byte, int64) error { return errors.ErrUnsupported }

// Close does nothing.
func (*File) Close() {}
