// Package shortcircuit lets a client read a replica's file itself when the datanode is on its machine.
//
// The client opens a [Mailbox] and names it in an ordinary read request. Once the datanode has admitted
// that, it posts the open file there with [Lend], and answers with the file's [Identity] in place of the
// bytes. So the datanode opens no further port, and what others post to the mailbox is never read.
//
// It is for open clusters only, which trust the machine's users. Any of them can see a mailbox's name and take
// it over once it is closed, and a borrower can keep a file past its right to read.
//
// A [File] gives only what is in the page cache. A disk may hang, and a client cannot give up a system
// call as it can a connection. It works on Linux alone; elsewhere [NewMailbox] fails.
package shortcircuit

// An Address names a mailbox, and cannot name any other kind of socket.
type Address [16]byte

// An Identity tells one file of a machine from every other.
type Identity struct{ Device, Inode uint64 }
