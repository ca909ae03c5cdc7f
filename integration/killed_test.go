package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// shellParts waits until a resident shell is at rest, and returns its processes, oldest first.
func shellParts(t *testing.T, server *testbed.Server) (parts []testbed.Process) {
	t.Helper()
	testbed.Eventually(t, "a shell at rest", func() bool {
		before := server.Processes("")
		time.Sleep(50 * time.Millisecond)
		parts = server.Processes("")
		return slices.Equal(parts, before) && len(server.Processes("_sm_request")) == 1
	})
	slices.SortFunc(parts, func(a, b testbed.Process) int { return a.PID - b.PID })
	return parts
}

func startShell(t *testing.T, kind string) (*testbed.Server, *testbed.Client) {
	t.Helper()
	server := testbed.Start(t, accounts[kind])
	c := testbed.Connect(t, server.Host)
	c.Exec("true").Want("exit 0")
	return server, c
}

// Whichever process of a resident shell is killed, a command runs at most once,
// comes to an end, and shows no output but its own.
func TestShellWithAKilledPart(t *testing.T) {
	t.Parallel()
	for kind, moments := range map[string][]string{"bash": {"idle", "busy"}, "old-sh": {"busy"}} {
		sample, _ := startShell(t, kind)
		for part := range shellParts(t, sample) {
			for _, moment := range moments {
				t.Run(fmt.Sprint(kind, "-", moment, "-", part), func(t *testing.T) {
					t.Parallel()
					killPart(t, kind, part, moment == "busy")
				})
			}
		}
	}
}

func killPart(t *testing.T, kind string, part int, busy bool) {
	server, c := startShell(t, kind)
	parts := shellParts(t, server)
	victim := parts[part%len(parts)]
	const rest = "echo one; echo two >&2; exit 7"
	var call *testbed.Pending
	if busy {
		call = c.StartExec("echo x >>count; until [ -e on ]; do sleep 0.02; done; "+rest, testbed.Args{"timeout_seconds": 20})
		testbed.Eventually(t, "the command", func() bool { return server.Exists("count") })
		server.Kill(victim)
		server.WriteFile("on", "")
	} else {
		server.Kill(victim)
		call = c.StartExec("echo x >>count; "+rest, testbed.Args{"timeout_seconds": 20})
	}
	reply := call.Wait()
	t.Logf("%d %.30s: %s %q", part, victim.Command, reply.Took, reply.Text)
	_, shown, _ := strings.Cut(reply.Text, "\n")
	for line := range strings.Lines(shown) {
		if !slices.Contains([]string{"one\n", "two\n", "[stderr]\n"}, line) && !strings.Contains(line, "gap") {
			t.Errorf("it shows %q", line)
		}
	}
	switch {
	case reply.Is("exit 7"):
		if shown != "one\n[stderr]\ntwo\n" && !strings.Contains(reply.Status(), "gap") {
			t.Error("output is missing, and no gap is marked")
		}
	case !slices.ContainsFunc([]string{"exit 137", "exit 141", "killed SIGKILL"}, reply.Is) && !strings.Contains(reply.Status(), "cannot be known"):
		t.Error("it did not come to an end")
	}
	if server.Exists("count") && server.ReadFile("count") != "x\n" {
		t.Error("it ran twice")
	}
	wantText(t, c.Exec("echo next"), "exit 0\nnext\n")
}
