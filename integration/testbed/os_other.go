//go:build !linux

package testbed

import (
	"os/exec"
	"time"
)

func detach(*exec.Cmd) {}

func capMemory(int, uint64) error { return nil }

func preciseSleeper() (sleep func(time.Duration), release func()) {
	return time.Sleep, func() {}
}
