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
	for kind, moments := range map[string][]string{"bash": {"idle", "busy", "idle-task", "busy-task"}, "old-sh": {"busy"}, "dropbear": {"idle-task"}} {
		sample, _ := startShell(t, kind)
		for part := range shellParts(t, sample) {
			for _, moment := range moments {
				t.Run(fmt.Sprint(kind, "-", moment, "-", part), func(t *testing.T) {
					t.Parallel()
					killPart(t, kind, part, strings.HasPrefix(moment, "busy"), strings.HasSuffix(moment, "task"))
				})
			}
		}
	}
}

func killPart(t *testing.T, kind string, part int, busy, task bool) {
	server, c := startShell(t, kind)
	parts := shellParts(t, server)
	victim := parts[part%len(parts)]
	const rest = "echo one; echo two >&2; exit 7"
	wait := testbed.Args{"timeout_seconds": 20}
	if task {
		wait["timeout_seconds"] = 0.5
	}
	var call *testbed.Pending
	if busy {
		call = c.StartExec("echo x >>count; until [ -e on ]; do sleep 0.02; done; "+rest, wait)
		testbed.Eventually(t, "the command", func() bool { return server.Exists("count") })
		if server.Kill(victim); task {
			call.Wait()
		}
		server.WriteFile("on", "")
	} else {
		server.Kill(victim)
		call = c.StartExec("echo x >>count; "+rest, wait, testbed.Args{"background": task})
	}
	reply := call.Wait()
	if task && strings.Contains(reply.Status(), "task=") {
		reply = poll(c, reply.TaskID(), testbed.Args{"from_byte": 0, "timeout_seconds": 14})
	}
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

// A kill can leave a task's directory at any step of its making. The first poll of
// a new process tells how it ended, and shows nothing that it did not print.
func TestTaskWhoseRecordIsIncomplete(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	for name, test := range map[string]struct{ damage, status, output string }{
		"no pieces":           {"rm out.* err.* before; mv exit.3 exit.killed", "killed SIGKILL", ""},
		"no later pieces":     {"rm out.b* err.b*", "exit 3", "before\n"},
		"one stream's pieces": {"rm err.*", "exit 3", "before\nafter\n"},
		"no count of before":  {"rm before", "exit 3", "after\n[stderr]\nwarning\n"},
	} {
		t.Run(name, func(t *testing.T) {
			server.Sh("rm -rf " + taskStore)
			id := storeTask(server)
			server.Sh("cd " + taskDir(id) + "; mkfifo recording; " + test.damage)
			reply := poll(testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.Host}, Flags: []string{"--max-wait", "10s"}}), id)
			if _, output, _ := strings.Cut(reply.Want(test.status, "gap").Text, "\n"); output != test.output {
				t.Errorf("it shows %q, not %q", output, test.output)
			}
		})
	}
}

func TestTaskSaysThatItHasEndedWhileItsOutputIsHeldUp(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	id := c.Exec(untilGo+"echo last; exit 3", inBackground).TaskID()
	var recorders []testbed.Process
	testbed.Eventually(t, "the recorders", func() bool {
		recorders = server.Processes("dd bs=16385")
		return len(recorders) == 2
	})
	signal := func(name string) { server.Sh(fmt.Sprint("kill -", name, " ", recorders[0].PID, " ", recorders[1].PID)) }
	signal("STOP")
	server.WriteFile("go", "")
	poll(c, id, testbed.Args{"timeout_seconds": 4}).Want("running", "it has ended (exit 3)")
	signal("CONT")
	wantText(t, poll(c, id), "exit 3\nlast\n")
}
