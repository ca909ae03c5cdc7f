package integration

import (
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

var onTerminal = testbed.Args{"tty": true}

func typeInto(c *testbed.Client, id, text string, keys ...string) testbed.Reply {
	return c.Call("ssh_send_input", testbed.Args{"task_id": id, "text": text, "keys": keys})
}

// settled polls a terminal until its output or screen matches, as a loaded machine may pause anywhere.
func settled(c *testbed.Client, id string, reply testbed.Reply, pattern string) testbed.Reply {
	if matches(pattern, reply.Stdout()) || !reply.Is("running") {
		return reply.WantMatch(pattern)
	}
	return poll(c, id, testbed.Args{"wait_for": pattern}).WantMatch(pattern)
}

func TestExecOnATerminalPrompts(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		c := testbed.Connect(t, server.Host)
		wantText(t, c.Exec("[ -t 0 ] && [ -t 2 ] && stty size; exit 3", onTerminal), "exit 3\n40 120\n")
		// Were the prompt not seen, the call would outlast the test client's patience.
		id := c.Exec(`printf 'Restart? [y/N] '; read -r a; echo "got $a"`, onTerminal, testbed.Args{"timeout_seconds": 55}).Want("running", "Restart? [y/N]").TaskID()
		typeInto(c, id, "y").Want("running", "nothing was submitted")
		typeInto(c, id, "", "Nonesuch").WantError("unknown key")
		typeInto(c, id, "x", "BSpace", "Enter").Want("exit 0", "got y\n")
		typeInto(c, id, "late\n").WantError("not running")

		id = c.Exec("printf '> '; sleep 99", onTerminal).TaskID()
		typeInto(c, id, "", "C-c").WantMatch(`^(exit 130|killed SIGINT)`)
		id = c.Exec(`trap "" HUP TERM; setsid sleep 99 & printf '> '; sleep 99`, onTerminal).TaskID()
		c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled")
		if left := server.Processes("sleep 99"); len(left) > 0 {
			t.Errorf("these survived: %v", left)
		}
		typeInto(c, c.Exec("sleep 5", inBackground).TaskID(), "x").WantError("no terminal")
	}, "bash", "tcsh", "busybox", "dropbear", "new-sh", "old-sh")
}

// macOS has no setsid, and FreeBSD has no perl either.
func TestExecWithoutSetsid(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "perl")
	for _, hidden := range []string{"setsid", "setsid perl"} {
		t.Run(hidden, func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, testbed.Options{BashAsSh: "4.4", Sudoers: "tester ALL=(ALL) NOPASSWD: ALL"})
			server.ShAsRoot("for p in " + hidden + "; do mount --bind /dev/null /usr/bin/$p; done")
			c := testbed.Connect(t, server.Host)
			for _, how := range []testbed.Args{{}, asRoot} {
				id := c.Exec(`read -rp '> ' typed; echo "[$typed]"`, onTerminal, how, testbed.Args{"wait_for": "> "}).Want("running").TaskID()
				settled(c, id, typeInto(c, id, "hi\n"), `\[hi\]`)
				c.Call("ssh_cancel_command", testbed.Args{"task_id": c.Exec("sleep 99 & sleep 99", inBackground, how).TaskID()}).Want("cancelled")
				if hidden == "setsid" {
					wantText(t, c.Exec("exec > >(sleep 0.01; cat); echo late", how), "exit 0\nlate\n")
				}
			}
			if left := server.Processes("sleep 99"); len(left) > 0 {
				t.Errorf("these survived: %v", left)
			}
		})
	}
}

func TestExecOnATerminalShowsPrograms(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"python3", "top", "vi"} {
		testbed.Need(t, program)
	}
	server := testbed.Start(t, testbed.Options{})
	link := testbed.NewRelay(t, server.Host, 0)
	c := openSession(t, link.Host)
	c.Exec("export WORD=carried", inSession)

	id := c.Exec("python3", inSession, onTerminal).Want("running", ">>> ").TaskID()
	settled(c, id, typeInto(c, id, "import os; print(os.environ['WORD'], 6*7)\n"), "carried 42")
	typeInto(c, id, "", "C-d").Want("exit 0")

	top := c.Exec("top -d 0.1", inSession, onTerminal)
	settled(c, top.TaskID(), top, `PID USER`).Want("running", "its screen")
	typeInto(c, top.TaskID(), "q")
	// A plain poll would return at the next change of the screen.
	toTheEnd := testbed.Args{"wait_for": "no such text"}
	poll(c, top.TaskID(), toTheEnd).Want("exit 0")

	vi := c.Exec("vi -u NONE note", onTerminal).Want("running")
	id = vi.TaskID()
	settled(c, id, vi, "~")
	settled(c, id, typeInto(c, id, "ihello", "Escape"), "hello").Want("running", "\nhello\n~\n")
	typeInto(c, id, ":wq\n")
	if poll(c, id, toTheEnd).Want("exit 0"); server.ReadFile("note") != "hello\n" {
		t.Errorf("the file is %q", server.ReadFile("note"))
	}

	c.Exec("clear; echo ERROR first; seq 100", onTerminal, testbed.Args{"wait_for": "never"}).Want("exit 0", "ERROR first")
	id = c.Exec("echo 'Continue? (y/n)'; read -r a", onTerminal, testbed.Args{"timeout_seconds": 55}).Want("running").TaskID()
	typeInto(c, id, "y\n").Want("exit 0")

	id = c.Exec("", onTerminal).Want("running", "$ ").TaskID()
	typeInto(c, id, "nohup sleep 88 &\n")
	if c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled"); len(server.Processes("sleep 88")) > 0 {
		t.Error("what was started at the prompt lives on")
	}
	id = c.Exec("trap '' HUP; printf '> '; sleep 77", onTerminal).Want("running").TaskID()
	link.Cut()
	poll(c, id).Want("lost", "tied")
	if c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled"); len(server.Processes("sleep 77")) > 0 {
		t.Error("what survived the cut lives on")
	}
}

func TestExecOnATerminalKnowsManyPrompts(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.Start(t, testbed.Options{}).Host)
	var calls []*testbed.Pending
	for _, prompt := range []string{`\rload 1\rload 2\r\033[KName: `, `Password:\n`, `Choose\n1) a\n2) b\n`, `Pick\n> a\n  b\n\033[2A`, `Say the word\n`} {
		calls = append(calls, c.StartExec("printf '"+prompt+"'; read -r a", onTerminal, testbed.Args{"timeout_seconds": 55}))
	}
	for _, call := range calls {
		if reply := call.Wait().Want("running"); reply.Took > 40*time.Second {
			t.Errorf("%q took %v", reply.Text, reply.Took)
		}
	}
	c.Exec(`printf '\r1%%\r2%%'; sleep 1; echo`, onTerminal).Want("exit 0")
	c.Exec(`printf 'a\033[999999999b\033[999999999I\033[999999999Z\033[999999999@\n'`, onTerminal).Want("exit 0")
}
