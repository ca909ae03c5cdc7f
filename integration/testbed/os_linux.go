package testbed

import (
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// detach gives a child its own session, away from the person's terminal and
// from the test's process group.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

// capMemory makes a process fail once it maps more writable memory than limit.
func capMemory(pid int, limit uint64) error {
	return unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil)
}

// preciseSleeper returns a sleep that is good to some microseconds, where Go's
// own timers are up to a millisecond late, and a function that releases it.
func preciseSleeper() (sleep func(time.Duration), release func()) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		panic(err)
	}
	timer := os.NewFile(uintptr(fd), "timer")
	return func(d time.Duration) {
		if d > 0 && unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) == nil {
			_, _ = timer.Read(make([]byte, 8))
		}
	}, func() { _ = timer.Close() }
}
