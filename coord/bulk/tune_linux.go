package bulk

import (
	"net"

	"golang.org/x/sys/unix"
)

// maxUnsent keeps a sender from running ahead of its reader. Over loopback, what a sender has queued is
// sent on the reader's time, by the reader's acknowledgements, while the sender's core sits idle.
const maxUnsent = 16 << 10

// Tune readies a connection for bulk data. Loopback has no congestion, and where
// BBR is the default its pacing can halve the rate there. Anyone may choose Reno.
func Tune(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if peer, _ := conn.RemoteAddr().(*net.TCPAddr); !ok || peer == nil || !peer.IP.IsLoopback() {
		return
	}
	// A failure costs only speed.
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
		})
	}
}
