//go:build !linux

package dial

import "net"

// ackNow has nothing to work with: only Linux has TCP_QUICKACK.
func ackNow(*net.TCPConn) {}
