package integration

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// accounts are the kinds of host on which every reply must be the same.
var accounts = map[string]testbed.Options{
	"bash": {}, "dash": {Shell: "dash"}, "zsh": {Shell: "zsh"}, "fish": {Shell: "fish"}, "tcsh": {Shell: "tcsh"},
	"busybox": {BusyBox: true}, "dropbear": {Dropbear: true}, "root": {Root: true},
	// The older one has no lanes, like hosts other than Linux.
	"new-sh": {BashAsSh: "5.1"}, "old-sh": {BashAsSh: "4.4"},
}

// onAccounts runs a test on some kinds of host, or on all.
func onAccounts(t *testing.T, test func(*testing.T, *testbed.Server), kinds ...string) {
	t.Helper()
	t.Parallel()
	for kind, options := range accounts {
		if len(kinds) == 0 || slices.Contains(kinds, kind) {
			t.Run(kind, func(t *testing.T) {
				t.Parallel()
				test(t, testbed.Start(t, options))
			})
		}
	}
}

func wantText(t *testing.T, reply testbed.Reply, want string) {
	t.Helper()
	if reply.Text != want || reply.IsError {
		t.Fatalf("got (isError %v)\n%s\nwant\n%s", reply.IsError, reply.Text, want)
	}
}

func TestExecResults(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		c := testbed.Connect(t, server.Host)
		for _, step := range [][2]string{
			{"echo a; echo b >&2", "exit 0\na\n[stderr]\nb\n"},
			{"exit 7", "exit 7\n"},
			{"kill -9 $$", "exit 137\n"},
			{"kill -INT $$; sleep 5", "exit 130\n"},
			{"printf 'no newline'; printf err >&2", "exit 0\nno newline\n[stderr]\nerr"},
			{"cat <<E\n$((1+1)) 'x' \\$y !\nE", "exit 0\n2 'x' $y !\n"},
			{"echo hi # the end", "exit 0\nhi\n"},
			{"true &", "exit 0\n"},
			{"cat; echo end", "exit 0\nend\n"},
			{"yes | head -n 1", "exit 0\ny\n"},
			{"cd /; X=1; export Y=2", "exit 0\n"},
			{`[ "$PWD" = "$HOME" ] && echo "[$X$Y] $#"`, "exit 0\n[] 0\n"},
			{"echo 'exit 0'; printf '\\036abcdefghijklexit 0\\n'; exit 3", "exit 3\nexit 0\nabcdefghijklexit 0\n"},
			{"exec >&- 2>&-; exit 4", "exit 4\n"},
			{"exec >/dev/null 2>&1; echo hidden; exit 5", "exit 5\n"},
			{"false", "exit 1\n"},
			{"expr 0", "exit 1\n0\n"},
			{"cd /", "exit 0\n"},
			{"exec echo replaced", "exit 0\nreplaced\n"},
			{"trap 'echo bye' EXIT; echo $PAGER $PYTHONUNBUFFERED", "exit 0\ncat 1\nbye\n"},
			{"ls /proc/self/fd | grep -x .", "exit 0\n0\n1\n2\n3\n"},
		} {
			wantText(t, c.Exec(step[0]), step[1])
		}
		if unclosed := c.Exec("echo 'oops").Want("exit 2"); unclosed.Stderr() == "" {
			t.Error("an unclosed quote gave no message")
		}
		c.Exec("wc -c; exit 6", testbed.Args{"stdin": "a\x00\\n'\x01\x7f%s\né"}).Want("exit 6", "\n12\n")
		c.Exec("set -o pipefail 2>/dev/null; head -c 1", testbed.Args{"stdin": strings.Repeat("x", 200_000)}).WantOutput("x")
		if server.Exists(".local/state/sshmcp") {
			t.Error("commands that ended within their calls wrote on the host")
		}
	})
}

func TestExecIsBashWithTrueLineNumbers(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		c := testbed.Connect(t, server.Host)
		c.Exec("a=(x y)\n[[ ${a[1]} == y ]] && echo $LINENO\nnonesuch").Want("exit 127", "line 3: nonesuch", "\n2\n")
	}, "dash", "fish")
}

func TestExecPassesAnyTextUnchanged(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		server.Sh("echo export LANG=C.UTF-8 >>.profile")
		c := testbed.Connect(t, server.Host)
		random := rand.New(rand.NewPCG(1, 2))
		pieces := []string{"'", `"`, `\`, "\n", "\r", "\t", " ", "$(x)", "`", "!", "%s", "é", "語", "\u0081", "\x1e", "again", "0 1", "\x01", "\x7f"}
		for round := range 30 {
			pieces := pieces[:len(pieces)-round%2*2] // Input with one of the last two takes another way.
			var text strings.Builder
			for range random.IntN(60) {
				text.WriteString(pieces[random.IntN(len(pieces))])
			}
			quoted := "'" + strings.ReplaceAll(text.String(), "'", `'\''`) + "'"
			c.Exec("printf %s "+quoted+" >script; cat >input", testbed.Args{"stdin": text.String()}).Want("exit 0")
			for _, file := range []string{"script", "input"} {
				if got := server.ReadFile(file); got != text.String() {
					t.Fatalf("%s is %q, want %q", file, got, text.String())
				}
			}
		}
		c.Exec(strings.Repeat("n=$((n + 1)) # it's padding, é\n", 33_000) + "echo $n").WantOutput("33000\n")
	}, "bash", "busybox")
}

func TestExecDirectory(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	const odd = `it's "$(touch x)"`
	for _, dir := range []string{"a b", odd, "-"} {
		server.WriteFile(dir+"/keep", "")
	}
	for cwd, want := range map[string]string{"~": "", "~/a b": "/a b", odd: "/" + odd, "-": "/-", server.Home + "/a b/": "/a b"} {
		c.Exec("pwd", testbed.Args{"cwd": cwd}).WantOutput(server.Home + want + "\n")
	}
	c.Exec("touch x", testbed.Args{"cwd": "missing"}).WantError(`"missing"`, "Nothing ran")
	c.Exec("touch x", testbed.Args{"cwd": "missing", "background": true}).WantError(`"missing"`)
	c.Exec("touch x", testbed.Args{"cwd": "missing", "tty": true}).WantError(`"missing"`)
	if server.Exists("x") {
		t.Error("something ran")
	}
}

func TestExecLeavesChildrenRunning(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		c := testbed.Connect(t, server.Host)
		// More of them than a connection has channels.
		for i := range 12 {
			wantText(t, c.Exec([]string{"", "setsid "}[i%2]+"sleep 300 & echo up"), "exit 0\nup\n")
		}
		const child = "(until [ -e go ]; do sleep 0.05; done; for i in $(seq 40); do echo late; echo late >&2; sleep 0.05; done; touch lived) &"
		wantText(t, c.Exec(child), "exit 0\n")
		server.WriteFile("go", "")
		testbed.Eventually(t, "the child's end", func() bool {
			wantText(t, c.Exec("sleep 0.1; echo mine"), "exit 0\nmine\n")
			return server.Exists("lived")
		})
		if left := len(server.Processes("sleep 300")); left != 12 {
			t.Errorf("%d of 12 children live", left)
		}
	}, "bash", "busybox", "dropbear", "old-sh")
}

func TestExecNeedsNoPager(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "git")
	c := testbed.Connect(t, testbed.Start(t, testbed.Options{}).Host)
	c.Exec(`git init -q r; cd r; for i in $(seq 200); do printf 'commit refs/heads/x\ncommitter a <a@b> %d +0000\ndata 2\nm\n' $i; done | git fast-import --quiet`).Want("exit 0")
	c.Exec("git log x", testbed.Args{"cwd": "r"}).Want("exit 0", "Author")
	c.Exec("git log x", testbed.Args{"cwd": "r", "tty": true, "wait_for": "never"}).Want("exit 0", "Author")
}

func TestExecBoundsOutput(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.AnyHost(t))
	both := c.Exec("seq 2000000 >&2; seq 2000000; echo end").Want("exit 0", "2000000\nend\n[stderr]\n1\n2\n")
	if len(both.Text) > 8400 {
		t.Errorf("the reply has %d bytes", len(both.Text))
	}

	long := c.Exec(`echo FIRST; for c in a b c; do head -c 1000000 /dev/zero | tr '\0' $c; echo; done; echo LAST; exit 1`).Want("exit 1", "FIRST", "LAST")
	gap := regexp.MustCompile(`\n\[… (\d+) bytes left out; from_byte=(\d+) .*\n`).FindStringSubmatch(long.Stdout())
	left, _ := strconv.Atoi(gap[1])
	if shown := len(long.Text) - len(long.Status()) - len("\n") - len(gap[0]); shown+left != 3_000_014 {
		t.Errorf("%d bytes are shown and %d left out, of 3000014", shown, left)
	}
	c.Call("ssh_poll_task", testbed.Args{"task_id": long.TaskID(), "from_byte": 1_000_000}).Want("exit 1", "\naaaaaa\nbbbb")

	many := c.Exec("seq 1000000").TaskID()
	c.Call("ssh_poll_task", testbed.Args{"task_id": many, "grep": "^500000$"}).Want("exit 0", "1 matching line", "- 499999\n3388888: 500000\n")
}

func TestExecFloodKeepsMemoryFlat(t *testing.T) {
	t.Parallel()
	size := 700_000_000
	if testbed.Race() {
		size /= 10
	}
	c := testbed.Connect(t, testbed.AnyHost(t))
	flood := c.StartExec(fmt.Sprintf(`yes | tr -d '\n' | head -c %d; echo; echo end`, size), testbed.Args{"timeout_seconds": 55})
	c.Exec("echo hi").WantOutput("hi\n")
	reply := flood.Wait()
	for reply.Is("running") {
		reply = c.Call("ssh_poll_task", testbed.Args{"task_id": reply.TaskID()})
	}
	if reply.Want("exit 0", "end\n"); len(reply.Text) > 8400 {
		t.Errorf("the reply has %d bytes", len(reply.Text))
	}
	if peak := c.PeakRSS(); peak > 64<<20 && !testbed.Race() {
		t.Errorf("sshmcp held %d MB", peak>>20)
	}
}

func TestExecCleansOutput(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.AnyHost(t))
	wantText(t, c.Exec(`for i in $(seq 5000); do printf '\r\033[32mstep %d\033[0m' $i; done; echo`), "exit 0\nstep 5000\n")
	wantText(t, c.Exec(`printf 'a\r\nb\r\n\033]0;title\007c\n'`), "exit 0\na\nb\nc\n")
	if binary := c.Exec("head -c 5000 /dev/urandom").Want("exit 0", "5000 bytes are not text"); len(binary.Text) > 200 {
		t.Errorf("binary output was shown: %q", binary.Text)
	}
	c.Exec(`printf 'caf\351 au lait\n'`).Want("exit 0", "caf\uFFFD au lait", "not text")
}

func TestExecWaitsForAPattern(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.Start(t, testbed.Options{}).Host)
	id := c.Exec(`printf '\033[1mlist' >&2; sleep 0.1; printf 'ening\033[0m on 80\n' >&2; until [ -e go ]; do sleep 0.05; done; echo second; sleep 300`,
		testbed.Args{"wait_for": `^listening on \d+$`}).Want("running", "wait_for matched", "listening on 80").TaskID()
	waiting := c.Start("ssh_poll_task", testbed.Args{"task_id": id, "wait_for": "listening|second"})
	c.Exec("touch go").Want("exit 0")
	waiting.Wait().Want("running", "second").WantNot("listening on")
	c.Call("ssh_poll_task", testbed.Args{"task_id": id, "wait_for": "second", "timeout_seconds": 0.1}).Want("running", "did not match").WantNot("second")
	c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled")
	c.Exec("echo other", testbed.Args{"wait_for": "ready"}).Want("exit 0", "did not match")
}

func TestExecRunsSideBySide(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	var calls []*testbed.Pending
	for i := range 200 {
		// The first twenty can end only together.
		wait := ""
		if i < 20 {
			wait = fmt.Sprintf(`mkdir -p here; touch here/%d; until [ "$(ls here | wc -l)" = 20 ]; do sleep 0.3; done; `, i)
		}
		calls = append(calls, c.StartExec(fmt.Sprint(wait, "echo ", i), testbed.Args{"timeout_seconds": 55}))
	}
	for i, call := range calls {
		call.Wait().Want("exit 0").WantOutput(fmt.Sprintln(i))
	}
}

func TestExecWithFewChannels(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"1", "2"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, testbed.Options{Config: []string{"MaxSessions " + limit}, Files: map[string]string{"data": "payload"}})
			c := testbed.Connect(t, server.Host)
			c.Call("ssh_connect", testbed.Args{"name": "s", "host": server.Alias}).Want("session")
			var calls []*testbed.Pending
			for i := range 15 {
				calls = append(calls, c.StartExec(fmt.Sprint("sleep 0.3; echo ", i), testbed.Args{"timeout_seconds": 55}))
			}
			local := testbed.TempDir(t) + "/data"
			c.Call("sftp_download", testbed.Args{"host": server.Alias, "remote_path": "data", "local_path": local}).Want("done")
			for i, call := range calls {
				call.Wait().WantOutput(fmt.Sprintln(i))
			}
			id := c.Exec("sleep 300", testbed.Args{"session": "s", "timeout_seconds": 0.2}).TaskID()
			c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled")
		})
	}
}

func TestDisconnectEndsALoginForMoreChannels(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Config: []string{"MaxSessions 1"}})
	link := testbed.NewRelay(t, server.Host, 200*time.Millisecond)
	c := testbed.Connect(t, link.Host)
	c.Exec("true").Want("exit 0")
	// The first ends as the second starts another connection, whose login takes longer than its turn on this one.
	first := c.StartExec("touch up; until [ -e go ]; do sleep 0.02; done")
	testbed.Eventually(t, "the first command", func() bool { return server.Exists("up") })
	second := c.StartExec("true")
	testbed.Eventually(t, "a second connection", func() bool { return link.Accepted() == 2 })
	server.WriteFile("go", "")
	first.Wait().Want("exit 0")
	second.Wait().Want("exit 0")
	c.Call("ssh_disconnect", onWeb1).Want("disconnected")
	testbed.Eventually(t, "no connection", func() bool { return link.Open() == 0 })
}

func TestExecReconnects(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	link := testbed.NewRelay(t, server.Host, 2*time.Millisecond)
	c := testbed.Connect(t, link.Host)
	count := func() testbed.Reply { return c.Exec("echo x >>count; wc -l <count") }
	count().WantOutput("1\n")
	link.Freeze()
	count().WantOutput("2\n")
	link.Thaw() // The first copy of the command arrives after all.
	server.Restart()
	count().WantOutput("3\n")
	link.Refuse(true)
	link.Cut()
	testbed.Eventually(t, "an error", func() bool { return c.Exec("true", testbed.Args{"timeout_seconds": 5}).IsError })
	link.Refuse(false)
	count().WantOutput("4\n")
}

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

func TestExecWaitsForOutputFilters(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.Start(t, testbed.Options{Sudoers: "tester ALL=(ALL) NOPASSWD: ALL"}).Host)
	const script = "exec > >(sleep 0.01; tee /dev/null) 2>&1; echo FATAL; exit 1"
	for range 3 {
		wantText(t, c.Exec(script), "exit 1\nFATAL\n")
		wantText(t, c.Exec(script, asRoot), "exit 1\nFATAL\n")
		id := c.Exec(script, inBackground).TaskID()
		wantText(t, poll(c, id, testbed.Args{"from_byte": 0, "timeout_seconds": 30}), "exit 1\nFATAL\n")
	}
}

func TestExecActsAsAScriptFile(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.AnyHost(t))
	c.Exec(`set -u; main() { cat; }; if [[ ${BASH_SOURCE[0]} == "$0" ]]; then main; fi`, testbed.Args{"stdin": "ran"}).WantOutput("ran")
	c.Exec("cd /\r\npwd\r\n").Want("exit 127", "CRLF")
	id := c.Exec("printf 'Server lis'; sleep 1; echo tening; sleep 300", testbed.Args{"wait_for": "lis"}).TaskID()
	poll(c, id, testbed.Args{"wait_for": "listening"}).Want("running", "wait_for matched")
	c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled")
}
