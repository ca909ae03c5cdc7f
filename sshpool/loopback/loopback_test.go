//go:build unix

package loopback_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/sshmcp/sshmcp/integration/testbed"
	"github.com/sshmcp/sshmcp/sshpool/loopback"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T) *loopback.Server {
	t.Helper()
	t.Parallel()
	s, err := loopback.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		err := s.Close()
		if _, gone := os.Stat(s.Home); err != nil || !errors.Is(gone, os.ErrNotExist) {
			t.Errorf("Close: %v, and of the home: %v", err, gone)
		}
	})
	return s
}

func client(t *testing.T, s *loopback.Server, program string, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(testbed.Need(t, program), append([]string{"-F", s.ConfigFile, "-o", "BatchMode=yes"}, args...)...)
}

func TestStreamsAndStatus(t *testing.T) {
	s := start(t)
	for _, c := range []struct{ flag, command, want string }{
		{"-T", "cat; echo b >&2; exit 7", `7 "in" "b\n"`},
		{"-T", `test "$HOME" -ef . && echo home`, `0 "home\n" ""`},
		{"-T", "(sleep 0.1; echo late) &", `0 "late\n" ""`},
		{"-T", "kill -9 0", `255 "" ""`},
		{"-qtt", "test -t 1 && exit 3", `3 `},
	} {
		var stdout, stderr strings.Builder
		cmd := client(t, s, "ssh", c.flag, loopback.Alias, c.command)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("in"), &stdout, &stderr
		_ = cmd.Run()
		if got := fmt.Sprintf("%d %q %q", cmd.ProcessState.ExitCode(), &stdout, &stderr); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.command, got, c.want)
		}
	}
}

func TestAnotherKeyIsRefused(t *testing.T) {
	s := start(t)
	testbed.NewKey(t, "ed25519", filepath.Join(filepath.Dir(s.ConfigFile), "id_ed25519"))
	if out, _ := client(t, s, "ssh", loopback.Alias, "true").CombinedOutput(); !strings.Contains(string(out), "Permission denied") {
		t.Errorf("got %q", out)
	}
}

func TestCutHangsUpWithoutKilling(t *testing.T) {
	s := start(t)
	for _, flag := range []string{"-T", "-tt"} {
		cmd := client(t, s, "ssh", flag, loopback.Alias, "trap '' HUP; echo up; cat; : >after"+flag)
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		_, _ = bufio.NewReader(stdout).ReadString('\n')
		s.Cut()
		if cmd.Wait() == nil {
			t.Error("ssh did not notice the cut")
		}
		_ = stdin.Close()
		testbed.Eventually(t, "the command sees the end of its input", func() bool {
			_, err := os.Stat(filepath.Join(s.Home, "after"+flag))
			return err == nil
		})
	}
}
