package dial

import (
	"net"
	"syscall"
)

// ackNow sends the ACK that the kernel is holding back. The option does not last, so each read needs it.
func ackNow(conn *net.TCPConn) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
	}
}
