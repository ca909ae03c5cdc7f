//go:build unix

package loopback

import (
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// signalName returns SSH's name for the signal that ended a process, if one did.
func signalName(state *os.ProcessState) string {
	return strings.TrimPrefix(unix.SignalName(state.Sys().(syscall.WaitStatus).Signal()), "SIG")
}

// startTerminal returns a terminal whose Close interrupts a Read and so hangs
// up. The file that package pty returns blocks, and does neither.
func startTerminal(cmd *exec.Cmd, size *pty.Winsize) (*os.File, error) {
	blocking, err := pty.StartWithSize(cmd, size)
	if err != nil {
		return nil, err
	}
	defer blocking.Close()
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), blocking.Name()), err
}
