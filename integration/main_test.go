// Package integration tests the real binary against real servers.
package integration

import (
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		testbed.RemoveBinary()
		os.Exit(code)
	}))
}
