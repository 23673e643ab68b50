package bulk

import (
	"net"

	"golang.org/x/sys/unix"
)

// Tune readies a connection for bulk data. Loopback has no congestion, and where
// BBR is the default its pacing halves the rate there. Anyone may choose Reno.
func Tune(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if peer, _ := conn.RemoteAddr().(*net.TCPAddr); !ok || peer == nil || !peer.IP.IsLoopback() {
		return
	}
	// A failure costs only speed.
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") })
	}
}
