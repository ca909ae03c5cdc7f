// Package testbed runs the real sshmcp binary against real SSH servers on
// loopback. A whole test:
//
//	func TestTaskSurvivesACut(t *testing.T) {
//		t.Parallel()
//		server := testbed.Start(t, testbed.Options{Shell: "fish"})
//		link := testbed.NewRelay(t, server.Host, 10*time.Millisecond)
//		c := testbed.Connect(t, link.Host)
//
//		id := c.Exec("echo x >> count; sleep 1; echo bye", testbed.Args{"background": true}).TaskID()
//		link.Cut()
//		c.Call("ssh_poll_task", testbed.Args{"task_id": id}).Want("exit 0", "bye")
//		if got := server.ReadFile("count"); got != "x\n" {
//			t.Errorf("count = %q", got)
//		}
//	}
//
// A [Host] is an entry of an SSH config. [Start] (OpenSSH or Dropbear),
// [StartMock], [NewRelay] and [AnyHost] each give one, and [Connect] or [Launch]
// starts sshmcp with a config that names them. Everything ends with the test.
// A program that is no test gets its [TB] from [Run].
//
// As root on Linux, each server has its own mount and PID namespaces, in which
// the machine's files are read-only and the accounts are private. Otherwise a
// plain sshd runs as the current user, and tests that need more are skipped.
//
// The environment changes a whole run:
//
//	CI=true              a skip is a failure
//	TEST_VIA_OPENSSH=1   every sshd acts as with Options.ViaOpenSSH
//	TEST_BINARY=PATH     use this sshmcp, and build none
//	TEST_SSH_HOST, TEST_SSH_PORT, TEST_SSH_USER   the server of AnyHost
package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// patience bounds every wait. It is long because only a fault should reach it,
// never a busy machine.
const patience = 90 * time.Second

// TB is the part of testing.TB that this package needs.
type TB interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Failed() bool
	Cleanup(f func())
}

// Skip skips the test for want of something, or fails it under CI=true.
func Skip(t TB, need string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("needs %s, and CI=true allows no skip", need)
	}
	t.Skipf("needs %s", need)
}

// Need returns the absolute path of a program, or skips the test.
func Need(t TB, program string) string {
	t.Helper()
	// The system's copy comes first: one under a home is hidden from servers.
	for _, dir := range []string{"/usr/bin/", "/bin/", "/usr/sbin/", ""} {
		if path, err := exec.LookPath(dir + program); err == nil {
			return path
		}
	}
	Skip(t, program)
	return ""
}

// Eventually waits until ok reports true, and fails the test if it never does.
func Eventually(t TB, what string, ok func() bool) {
	t.Helper()
	for start := time.Now(); !ok(); time.Sleep(min(2*time.Millisecond+time.Since(start)/10, 100*time.Millisecond)) {
		if time.Since(start) > patience/3 {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// TempDir makes a directory that lasts as long as the test. Unlike that of
// package testing, its path is short enough to hold Unix sockets.
func TempDir(t TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "bed")
	check(t, err)
	t.Cleanup(func() {
		// A test may leave directories that their owner cannot write.
		if os.RemoveAll(dir) != nil {
			_ = exec.Command("chmod", "-R", "u+rwx", dir).Run()
			if err := os.RemoveAll(dir); err != nil {
				t.Logf("clean up: %v", err)
			}
		}
	})
	return dir
}

// WriteFile writes a local file, making its parents, and returns its path.
func WriteFile(t TB, path, content string, mode os.FileMode) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	// A child that another test forks meanwhile would hold a script open, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(t, os.WriteFile(path, []byte(content), mode))
	return path
}

// ReadFile returns the content of a local file.
func ReadFile(t TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

func check(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testbed: %v", err)
	}
}
