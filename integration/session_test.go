package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

var inSession = testbed.Args{"session": "s"}

func openSession(t *testing.T, host testbed.Host) *testbed.Client {
	t.Helper()
	c := testbed.Connect(t, host)
	c.Call("ssh_connect", testbed.Args{"name": "s", "host": host.Alias}).Want("session")
	return c
}

func TestSessionKeepsState(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		server.WriteFile("a b/lib.sh", "export FROM_FILE=yes\n")
		c := openSession(t, server.Host)
		dir := server.Home + "/a b"
		for _, step := range [][2]string{
			{"cd 'a b'", "exit 0\n"},
			{"export A='one\n'\\''two'", "exit 0\n"},
			{"B=plain; unset PAGER; umask 027", "exit 0\n"},
			{"greet() { echo \"hi $1\"; }", "exit 0\n"},
			{". ./lib.sh", "exit 0\n"},
			{`greet $B; sh -c 'echo "$A [$B] [$PAGER] $FROM_FILE"'; umask; pwd`, "exit 0\nhi plain\none\n'two [] [] yes\n0027\n" + dir + "\n"},
			{"set -eu; set -o pipefail", "exit 0\n"},
			{"false; echo unreached", "exit 1\n"},
			{"false | true", "exit 1\n"},
			{"echo alive", "exit 0\nalive\n"},
			{"B=changed; exit 4", "exit 4\n"},
			{"set +eu; pwd; echo $B", "exit 0\n" + dir + "\nchanged\n"},
			{"exec >log 2>&1; B=redirected", "exit 0\n"},
			{"trap 'echo bye' EXIT; cat log; echo $B; B=trapped", "exit 0\nredirected\nbye\n"},
			{"sleep 300 & pid=$!; echo $B", "exit 0\ntrapped\n"},
			{"kill $pid; cd /; cd - >/dev/null; cd ..; cd - ", "exit 0\n" + dir + "\n"},
			{"set -x", "exit 0\n"},
		} {
			wantText(t, c.Exec(step[0], inSession), step[1])
		}
		if traced := c.Exec("set +x", inSession).Stderr(); strings.TrimLeft(traced, "+") != " set +x" {
			t.Errorf("the trace is %q", traced)
		}
		wantText(t, c.Exec("pwd; read -r C", inSession, testbed.Args{"cwd": "..", "stdin": "read\n"}), "exit 0\n"+server.Home+"\n")
		c.Exec("B=lost; exec true", inSession).Want("exit 0", "state from before this command")
		c.Exec("B=lost; set -n", inSession).Want("exit 0", "state from before this command")
		wantText(t, c.Exec("pwd; echo $B $C", inSession), "exit 0\n"+dir+"\ntrapped read\n")
		wantText(t, c.Exec("echo [$A]"), "exit 0\n[]\n")
	}, "bash", "fish", "busybox", "dropbear")
}

func TestSessionKeepsBashState(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "python3")
	server := testbed.Start(t, testbed.Options{})
	c := openSession(t, server.Host)
	c.Exec("python3 -m venv --without-pip venv", inSession).Want("exit 0")
	c.Exec("source venv/bin/activate; declare -A m=([k]='v w'); readonly R=1; shopt -s extglob; big=$(seq 20000)", inSession).Want("exit 0")
	wantText(t, c.Exec(`V=1; g() { case $1 in @(b)) :;; esac; }; shopt -u extglob; set -e; trap 'echo "left $?"' EXIT; (trap 'echo sub' EXIT); false`, inSession), "exit 1\nsub\nleft 1\n")
	wantText(t, c.Exec(`set +e; trap - EXIT; W=2; __script=mine; exit 3`, inSession), "exit 3\n")
	c.Exec("shopt -p extglob; shopt -s extglob; type -t g; echo $V $W $__script", inSession).WantOutput("shopt -u extglob\nfunction\n1 2 mine")
	c.Exec("shopt -s expand_aliases; alias uname='W=3'", inSession).Want("exit 0")
	wantText(t, c.Exec("uname", inSession), "exit 0\n")
	c.Exec("echo $W; ls /proc/self/fd | wc -l", inSession).WantOutput("3\n4")
	c.Exec("declare -n next='list[i++]'; list=(x y) i=0", inSession).Want("exit 0")
	c.Exec("echo $next", inSession).WantOutput("x")
	c.Exec("echo $next", inSession).WantOutput("y")
	// A child that prints without end must not damage the state on its way.
	c.Exec("f() { case $1 in +(a)) echo as;; esac; }; timeout 1 yes >&2 &", inSession).Want("exit 0").WantNot("state from before")
	wantText(t, c.Exec(`command -v python; echo "${m[k]}" $R ${#big}; f aa; ls /proc/self/fd | wc -l; deactivate; echo "[$VIRTUAL_ENV]"`, inSession),
		"exit 0\n"+server.Home+"/venv/bin/python\nv w 1 108893\nas\n4\n[]\n")
}

func TestSessionKeepsStateThatChangesTheShell(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		c := openSession(t, server.Host)
		c.Exec("mkdir 'a b'; cd 'a b'; pushd /etc; pushd /usr", inSession)
		c.Exec("popd >/dev/null; pwd; popd >/dev/null; pwd", inSession).WantOutput("/etc\n" + server.Home + "/a b\n")
		c.Exec("my-fn() { echo mine; }; shopt -s expand_aliases; alias echo='echo x'; set -o posix", inSession)
		c.Exec(":", inSession)
		c.Exec("set +o posix; my-fn", inSession).WantOutput("mine\n")
		c.Exec("cd /; V=1", inSession, onTerminal).Want("exit 0", "do not stay in the session")

		c.Exec("builtin() { exit 9; }", inSession)
		c.Exec("touch ran", inSession).WantError("nothing ran", "dropped")
		c.Exec("pwd; ls", inSession).WantOutput(server.Home + "/a b\n")
	}, "bash", "old-sh")
}

func TestSessionRunsProgramsInItsState(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		server.WriteFile("bin/show", "#!/bin/sh\necho \"$1 $V ${PWD##*/} $(umask)\"; exit 3\n")
		c := openSession(t, server.Host)
		for _, step := range [][2]string{
			{"cd bin; PATH=$PWD:$PATH; export V=1; umask 027; set -e", "exit 0\n"},
			{"show program", "exit 3\nprogram 1 bin 0027\n"},
			{"show() { V=$1; }; hash() { echo mine; }", "exit 0\n"},
			{"show 2", "exit 0\n"},
			{"unset -f show", "exit 0\n"},
			{"cd ..", "exit 0\n"},
			{"show again", "exit 3\nagain 2 home 0027\n"},
			{"echo \"$V\" | cat; show last; echo unreached", "exit 3\n2\nlast 2 home 0027\n"},
			{"cp bin/show bin/uname && uname new", "exit 3\nnew 2 home 0027\n"},
			{"rm bin/uname; uname", "exit 0\nLinux\n"},
			{"BASH=/bin/bash; pwd() { V=3; }", "exit 0\n"},
			{"true && pwd", "exit 0\n"},
			{"echo $V", "exit 0\n3\n"},
			{"set -x", "exit 0\n"},
		} {
			wantText(t, c.Exec(step[0], inSession), step[1])
		}
		if traced := c.Exec("show traced", inSession).Stderr(); strings.TrimLeft(traced, "+") != " show traced" {
			t.Errorf("the trace is %q", traced)
		}
	}, "bash", "old-sh", "busybox")
}

func TestSessionTaskIsWholeForAnotherProcess(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Files: map[string]string{"count": "seq 5; until [ -e go ]; do sleep 0.05; done; seq 6 9\n"}})
	c := openSession(t, server.Host)
	id := c.Exec("sh count", inSession, testbed.Args{"wait_for": "5"}).TaskID()
	c.CloseStdin()
	c.Wait()
	server.WriteFile("go", "")
	if last, stdout := pollToEnd(c.Another(), id); !last.Is("exit 0") || stdout != numbers(9) {
		t.Errorf("the task printed %q, and ended in %q", stdout, last.Text)
	}
}

func TestSessionRecordsAQueuedCommandHoweverSoonItEnds(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		c := openSession(t, server.Host)
		c.Exec("until [ -e go ]; do sleep 0.05; done", inSession, testbed.Args{"timeout_seconds": 0})
		var ids []string
		for _, script := range []string{"echo 1", "n=2; echo $n", "expr 3", "echo $((n * 2))"} {
			ids = append(ids, c.Exec(script, inSession, testbed.Args{"timeout_seconds": 0}).Want("queued").TaskID())
		}
		server.WriteFile("go", "")
		wantText(t, c.Exec("echo $n", inSession), "exit 0\n2\n")
		other := c.Another()
		for i, id := range ids {
			for _, process := range []*testbed.Client{c, other} {
				wantText(t, poll(process, id), fmt.Sprintf("exit 0\n%d\n", i+1))
			}
		}
	}, "bash", "busybox")
}

func TestSessionRunsInOrder(t *testing.T) {
	t.Parallel()
	c := openSession(t, testbed.AnyHost(t))
	var calls []*testbed.Pending
	for i := range 40 {
		calls = append(calls, c.StartExec(fmt.Sprintf("sleep 0.0%d; n=$((n + 1)); echo $n", i%3), inSession))
	}
	for i, call := range calls {
		call.Wait().WantOutput(fmt.Sprintln(i + 1))
	}

	slow := c.Exec("sleep 2; n=slow", inSession, testbed.Args{"timeout_seconds": 0.1}).Want("running").TaskID()
	queued := c.Exec("echo $n", inSession, testbed.Args{"timeout_seconds": 0.1}).Want("queued").TaskID()
	c.Call("ssh_poll_task", testbed.Args{"task_id": queued}).WantOutput("slow\n")
	c.Call("ssh_poll_task", testbed.Args{"task_id": slow}).Want("exit 0")

	aside := c.Exec("echo $n; n=aside; sleep 300", inSession, testbed.Args{"background": true}).Want("running").TaskID()
	c.Exec("echo $n", inSession).WantOutput("slow\n")
	c.Call("ssh_cancel_command", testbed.Args{"task_id": aside}).Want("cancelled")
}

func TestSessionSurvivesACancel(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		c := openSession(t, server.Host)
		c.Exec("cd /tmp; V=kept; f() { echo $V; }", inSession).Want("exit 0")
		loop := c.StartExec("while :; do sleep 1; done", inSession)
		queued := c.StartExec("touch ~/ran", inSession)
		testbed.Eventually(t, "the loop", func() bool { return len(server.Processes("sleep 1")) > 0 })
		c.Call("ssh_cancel_command", inSession).Want("cancelled", "1 queued command")
		loop.Wait().Want("cancelled")
		queued.Wait().Want("cancelled")
		wantText(t, c.Exec("f; pwd; ls ~/ran 2>/dev/null; :", inSession), "exit 0\nkept\n/tmp\n")
	}, "bash", "busybox", "dropbear")
}

func TestSessionSurvivesACancelAsItTakesUpItsState(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := openSession(t, server.Host)
	// The state's last lines call this function.
	c.Exec("V=kept; builtin() { [ -e began ] || { touch began; sleep 60; }; }; touch began", inSession)
	server.Sh("rm began")
	id := c.Exec("true", inSession, testbed.Args{"timeout_seconds": 0}).TaskID()
	testbed.Eventually(t, "the pause", func() bool { return server.Exists("began") })
	c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled")
	c.Exec("echo $V", inSession).WantOutput("kept")
}

func TestSessionSurvivesAReconnect(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	link := testbed.NewRelay(t, server.Host, 2*time.Millisecond)
	c := openSession(t, link.Host)
	c.Exec("cd /tmp; n=1; f() { echo $((n += 1)) $PWD; }", inSession).Want("exit 0")
	link.Cut()
	c.Exec("f", inSession).WantOutput("2 /tmp\n")
	link.Freeze()
	c.Exec("f", inSession).WantOutput("3 /tmp\n")
	call := c.StartExec("sleep 1.5; n=10", inSession)
	testbed.Eventually(t, "the command", func() bool { return len(server.Processes("sleep 1.5")) > 0 })
	link.Cut()
	call.Wait().Want("exit 0")
	c.Exec("f", inSession).WantOutput("11 /tmp\n")
	c.Call("ssh_disconnect", testbed.Args{"host": link.Alias}).Want("disconnected")
	c.Exec("f", inSession).WantOutput("12 /tmp\n")
}

func TestSessionNames(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Files: map[string]string{"dir/keep": ""}})
	c := testbed.Connect(t, server.Host, server.As("web2"))
	open := testbed.Args{"name": "s", "host": "web1", "cwd": "dir"}
	c.Call("ssh_connect", testbed.Args{"name": "s", "host": "web1", "cwd": "missing"}).WantError("missing")
	c.Call("ssh_connect", open).Want("session", "/dir")
	c.Call("ssh_connect", open).WantError("in use")
	c.Call("ssh_connect", testbed.Args{"name": "a\nb", "host": "web1"}).WantError("printable")
	c.Exec("true", testbed.Args{"session": "typo"}).WantError(`"typo"`, `"s" on web1`)
	c.Exec("true", testbed.Args{"session": "s", "host": "web2"}).WantError("not on web2")
	c.Exec("rm -r ../dir", testbed.Args{"session": "s", "host": "web1"}).Want("exit 0")
	c.Exec("touch stray", inSession).WantError("is gone", "nothing ran")
	c.Call("ssh_list_sessions", nil).Want(`session "s":`, "connected")

	running := c.Exec("sleep 1; echo done", inSession, testbed.Args{"timeout_seconds": 0.1}).TaskID()
	queued := c.Exec("touch stray", inSession, testbed.Args{"timeout_seconds": 0}).TaskID()
	c.Call("ssh_disconnect", inSession).Want("session", running, "1 queued")
	c.Call("ssh_poll_task", testbed.Args{"task_id": running}).WantOutput("done\n")
	c.Call("ssh_poll_task", testbed.Args{"task_id": queued}).Want("cancelled")
	c.Exec("true", inSession).WantError("no session")
	if server.Exists("stray") {
		t.Error("a command ran that should not have")
	}
}
