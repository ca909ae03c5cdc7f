// Package integration tests the real binary against real servers.
package integration

import (
	"os"
	"os/signal"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func TestMain(m *testing.M) {
	// Under nohup, every program that the tests start would ignore a hangup too.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		testbed.RemoveBinary()
		os.Exit(code)
	}))
}
