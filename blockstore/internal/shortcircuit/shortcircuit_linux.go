package shortcircuit

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// socket is abstract, so it leaves nothing behind, and is not reached from another network namespace.
func (a Address) socket() unix.Sockaddr {
	return &unix.SockaddrUnix{Name: fmt.Sprintf("@tusker-replica-%x", a[:])}
}

func newSocket() (int, error) {
	return unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

func identify(fd int) (Identity, error) {
	var status unix.Stat_t
	err := unix.Fstat(fd, &status)
	return Identity{Device: status.Dev, Inode: status.Ino}, err
}

// Lend posts a file to a mailbox without waiting. The file stays the caller's to close.
func Lend(file *os.File, to Address) (Identity, error) {
	sender, err := newSocket()
	if err != nil {
		return Identity{}, err
	}
	defer func() { _ = unix.Close(sender) }() // What was posted stays posted.
	fd := int(file.Fd())
	identity, err := identify(fd)
	if err != nil {
		return Identity{}, err
	}
	return identity, unix.Sendmsg(sender, []byte{0}, unix.UnixRights(fd), to.socket(), 0)
}

// A Mailbox receives one file.
type Mailbox struct {
	Address Address
	socket  int
}

// NewMailbox returns a mailbox with an address of its own.
func NewMailbox() (m *Mailbox, err error) {
	m = new(Mailbox)
	rand.Read(m.Address[:])
	if m.socket, err = newSocket(); err != nil {
		return nil, err
	}
	if err := unix.Bind(m.socket, m.Address.socket()); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

var errStranger = errors.New("the mailbox holds another file than the datanode's")

// Take returns the first file that was posted, provided that it is the wanted one. It does not wait.
func (m *Mailbox) Take(wanted Identity) (*File, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(m.socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		return nil, errors.Join(errStranger, err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if len(fds) == 1 {
		var found Identity
		if found, err = identify(fds[0]); err == nil && found == wanted {
			return &File{os.NewFile(uintptr(fds[0]), "replica")}, nil
		}
	}
	for _, fd := range fds {
		err = errors.Join(err, unix.Close(fd))
	}
	return nil, errors.Join(errStranger, err)
}

// Close also closes any file that was not taken.
func (m *Mailbox) Close() { _ = unix.Close(m.socket) }

// A File is a replica's file on loan.
type File struct{ file *os.File }

var errNotCached = errors.New("the bytes are not all in the page cache")

// ReadCached fills p from a position in the file, or fails at once.
func (f *File) ReadCached(p []byte, position int64) error {
	n, err := unix.Preadv2(int(f.file.Fd()), [][]byte{p}, position, unix.RWF_NOWAIT)
	if err == nil && n < len(p) {
		return errNotCached
	}
	return err
}

// Close ends the loan.
func (f *File) Close() { _ = f.file.Close() } // It was only read.
