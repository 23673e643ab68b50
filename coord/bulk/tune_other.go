//go:build !linux

package bulk

import "net"

// Tune readies a connection for bulk data.
func Tune(net.Conn) {}
