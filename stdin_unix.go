//go:build unix

package main

import (
	"os"
	"syscall"
)

// protocolInput is standard input, read through Go's poller if it is a client's
// pipe or socket. A read that blocks in the kernel keeps the runtime's monitor
// awake for 10 ms after each request, which takes a tenth of a core.
func protocolInput() *os.File {
	info, err := os.Stdin.Stat()
	output, _ := os.Stdout.Stat() // If one socket is both, writes would stop blocking too.
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 || os.SameFile(info, output) || syscall.SetNonblock(syscall.Stdin, true) != nil {
		return os.Stdin
	}
	return os.NewFile(uintptr(syscall.Stdin), "stdin")
}
