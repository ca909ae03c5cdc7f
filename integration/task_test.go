package integration

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

const (
	taskStore = ".local/state/sshmcp/tasks/"
	untilGo   = "until [ -e go ]; do sleep 0.05; done; "
)

var inBackground = testbed.Args{"background": true}

func poll(c *testbed.Client, id string, more ...testbed.Args) testbed.Reply {
	args := testbed.Args{"task_id": id}
	for _, extra := range more {
		maps.Copy(args, extra)
	}
	return c.Call("ssh_poll_task", args)
}

func wholeStdout(reply testbed.Reply) string {
	_, output, _ := strings.Cut(reply.Text, "\n")
	stdout, _, _ := strings.Cut(output, "[stderr]\n")
	return stdout
}

// pollToEnd returns the last reply, and the standard output of all.
func pollToEnd(c *testbed.Client, id string) (last testbed.Reply, stdout string) {
	for range 20 {
		last = poll(c, id)
		if stdout += wholeStdout(last); !last.Is("running") && !last.Is("lost") && !last.Is("queued") {
			break
		}
	}
	return last, stdout
}

func taskDir(id string) string { return taskStore + id[strings.LastIndex(id, ":")+1:] }

func numbers(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintln(&text, i+1)
	}
	return text.String()
}

func TestTaskOutlivesTheLink(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	for _, kind := range []string{"bash", "busybox", "dropbear"} {
		for _, fault := range []string{"cut", "freeze", "kill"} {
			for how, args := range map[string]testbed.Args{"background": inBackground, "timeout": {"timeout_seconds": 0.3}} {
				moment := time.Duration(random.IntN(1500)) * time.Millisecond
				t.Run(kind+"/"+fault+"/"+how, func(t *testing.T) {
					t.Parallel()
					link := testbed.NewRelay(t, testbed.Start(t, accounts[kind]).Host, 4*time.Millisecond)
					c := testbed.Connect(t, link.Host)
					c.Exec("true")
					first := c.Exec("for i in $(seq 40); do echo $i; sleep 0.05; done; exit 9", args).Want("running")
					seen := wholeStdout(first)
					time.Sleep(moment)
					switch fault {
					case "cut":
						link.Cut()
					case "freeze":
						link.Freeze()
					case "kill":
						c.Kill()
						c, seen = c.Another(), ""
						c.Call("ssh_list_sessions", testbed.Args{"host": link.Alias}).WantMatch("task=" + first.TaskID() + " .*started .*seq 40")
					}
					last, rest := pollToEnd(c, first.TaskID())
					if last.Want("exit 9").WantNot("gap"); seen+rest != numbers(40) {
						t.Errorf("the output is %q and then %q", seen, rest)
					}
				})
			}
		}
	}
}

func TestTaskLosesNoByteAsItBecomesOne(t *testing.T) {
	const talk = `awk 'BEGIN { while (++n <= 10000) printf "x%057d\n", n }'`
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		c := testbed.Connect(t, server.Host)
		// Both streams are in full flow when the call ends.
		id := c.Exec("for i in 1 2 3 4 5 6 7 8 9; do "+talk+"; "+talk+" >&2; sleep 0.1; done", testbed.Args{"wait_for": "005"}).Want("running").TaskID()
		pollToEnd(c, id)
		for _, c := range []*testbed.Client{c, c.Another()} {
			poll(c, id, testbed.Args{"grep": "x0"}).Want("exit 0", "180000 matching lines").WantNot("gap", "dropped")
		}
		want := strings.Repeat(server.Sh(talk), 9)
		for _, stream := range []string{"out", "err"} {
			if got := server.Sh("cat " + taskDir(id) + "/" + stream + ".[ab]*"); !strings.HasPrefix(got, want+"\x1e") || strings.Count(got, "\x1e") != 1 {
				t.Errorf("%s has %d bytes, want %d", stream, len(got), len(want))
			}
		}
	}, "bash", "busybox", "dropbear", "old-sh")
}

func TestTaskRunsOnceWhenTheLinkBreaksMidCall(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(5, 6))
	for round := range 10 {
		// From before the command is sent to after its end.
		moment := time.Duration(random.IntN(40)+random.IntN(2)*random.IntN(600)) * time.Millisecond
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, testbed.Options{})
			link := testbed.NewRelay(t, server.Host, 30*time.Millisecond)
			c := testbed.Connect(t, link.Host)
			c.Exec("true")
			// It prints more than the channel's window, which stalls on a frozen link.
			call := c.StartExec("echo x >>count; sleep 0.4; seq 900000; exit 5")
			time.Sleep(moment)
			if round%2 == 0 {
				link.Cut()
			} else {
				link.Freeze()
			}
			reply := call.Wait()
			if reply.Is("lost") || reply.Is("running") {
				reply, _ = pollToEnd(c, reply.TaskID())
			}
			reply.Want("exit 5")
			link.Thaw()
			if c.Exec("sleep 0.3; cat count").WantOutput("x\n"); !strings.Contains(reply.Text, "900000\n") && !strings.Contains(c.Received(), "gap") {
				t.Errorf("output is missing, and no gap is marked: %.300s", reply.Text)
			}
		})
	}
}

func TestTaskStartsOnceWhenTheLinkBreaksAsItIsSent(t *testing.T) {
	t.Parallel()
	// The command waits behind the login, so the shell meets it and the end of its input together.
	server := testbed.Start(t, testbed.Options{Files: map[string]string{".bashrc": interactiveOnly + "touch login; sleep 1\n"}})
	link := testbed.NewRelay(t, server.Host, 0)
	c := testbed.Connect(t, link.Host)
	call := c.StartExec("echo x >>count; echo ran; exit 2", inBackground)
	testbed.Eventually(t, "the login", func() bool { return server.Exists("login") })
	time.Sleep(300 * time.Millisecond)
	link.Cut()
	id := call.Wait().TaskID()
	if poll(c, id, testbed.Args{"from_byte": 0, "timeout_seconds": 30}).Want("exit 2", "ran"); server.ReadFile("count") != "x\n" {
		t.Errorf("count is %q", server.ReadFile("count"))
	}
}

func TestTaskIsLostWhileTheHostIsAway(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	link := testbed.NewRelay(t, server.Host, 0)
	c := testbed.Connect(t, link.Host)
	call := c.StartExec("echo x >>count; sleep 1.2; echo after; exit 3")
	testbed.Eventually(t, "the command", func() bool { return server.Exists("count") })
	link.Refuse(true)
	link.Cut()
	id := call.Wait().Want("lost", "do not run it again").TaskID()
	poll(c, id, testbed.Args{"timeout_seconds": 0.2}).Want("lost")
	poll(c.Another(), id).WantError("do not run it again").WantNot("othing ran")
	link.Refuse(false)
	poll(c, id).Want("exit 3", "after")
	c.Exec("cat count").WantOutput("x\n")
}

func TestTaskCancelEndsItsTreeAndNoOther(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		c := testbed.Connect(t, server.Host)
		c.Exec("$(command -v nohup) sleep 300 >/dev/null 2>&1 &").Want("exit 0")
		bystander := c.Exec("sleep 301", inBackground).TaskID()
		const tree = `trap "" INT TERM; sleep 99 & setsid sleep 99 & (env -i sleep 99 &); (setsid sleep 99 &); env -i setsid sleep 99 & echo up; wait`
		for _, other := range []*testbed.Client{c, c.Another()} {
			id := c.Exec(tree, testbed.Args{"wait_for": "up"}).Want("running").TaskID()
			other.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled")
			if left := server.Processes("sleep 99"); len(left) > 0 {
				t.Errorf("these survived: %v", left)
			}
			poll(c, id).Want("cancelled")
			c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled")
		}
		if len(server.Processes("sleep 30")) != 2 {
			t.Errorf("other commands' processes were killed: %v", server.Processes("sleep"))
		}
		poll(c, bystander, testbed.Args{"timeout_seconds": 0}).Want("running")
	}, "bash", "root", "busybox", "dropbear", "new-sh")
}

func TestTaskCancelRunsNoFurtherLine(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	id := c.Exec("for i in $(seq 40); do (sleep 99; echo $i >>ran) & done; echo up; wait; echo end >>ran", testbed.Args{"wait_for": "up"}).TaskID()
	if c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled"); server.Exists("ran") {
		t.Errorf("these went on: %q", server.ReadFile("ran"))
	}
}

func TestTaskCancelNamesSurvivors(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Sudoers: "tester ALL=(ALL) NOPASSWD: /bin/bash"})
	c := testbed.Connect(t, server.Host)
	const script = `sudo /bin/bash -c 'trap "" TERM; echo up; exec sleep %d'`
	id := c.Exec(fmt.Sprintf(script, 99), testbed.Args{"wait_for": "up"}).TaskID()
	c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).WantError("survived", "(sleep)")

	server.ShAsRoot("echo 'tester ALL=(ALL) NOPASSWD: ALL' >>/etc/sudoers")
	id = c.Exec(fmt.Sprintf(script, 98), testbed.Args{"wait_for": "up"}).TaskID()
	if c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled"); len(server.Processes("sleep 98")) > 0 {
		t.Error("a process that sudo could have ended lives on")
	}
}

func TestTaskThatHasEndedKeepsItsChildrenAndItsOutput(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	id := c.Exec("(until [ -e go ]; do sleep 0.05; done; seq 500000; exec sleep 300) & echo result; exit 3", inBackground).TaskID()
	pollToEnd(c, id)
	server.WriteFile("go", "")
	testbed.Eventually(t, "the child's output", func() bool { return len(server.Processes("sleep 300")) == 1 })
	c.Another().Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("exit 3", "ended already", "\nresult\n").WantNot("gap", "500000", "left")
	if len(server.Processes("sleep 300")) != 1 {
		t.Error("the child was killed")
	}
}

func TestTaskFollowersMakeWayForCommands(t *testing.T) {
	t.Parallel()
	link := testbed.NewRelay(t, testbed.Start(t, testbed.Options{Config: []string{"MaxSessions 4"}}).Host, 0)
	c := testbed.Connect(t, link.Host)
	c.Exec("true")
	link.Refuse(true)
	var ids []string
	for range 6 {
		ids = append(ids, c.Exec("until [ -e go ]; do sleep 0.2; done; echo end", inBackground).Want("running").TaskID())
	}
	c.Exec("touch go").Want("exit 0")
	for _, id := range ids {
		poll(c, id).WantOutput("end")
	}
}

func TestTaskKilledFromOutside(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	alone := c.Exec("exec sleep 301", inBackground).TaskID()
	testbed.Eventually(t, "the command", func() bool { return len(server.Processes("sleep 301")) == 1 })
	server.Kill(server.Processes("sleep 301")...)
	poll(c, alone).Want("exit 137")

	known := c.Exec("sleep 305", inBackground).TaskID()
	server.Reboot()
	testbed.Eventually(t, "the news", func() bool { return matches(known+" .*rebooted", c.Call("ssh_list_sessions", nil).Text) })

	whole := c.Exec("echo before; sleep 302", inBackground, testbed.Args{"wait_for": "before"}).TaskID()
	c.Kill()
	server.Kill(server.Processes("")...)
	c = c.Another()
	// Its process IDs now belong to another process.
	server.Sh("cd " + taskDir(whole) + `; sleep 303 >/dev/null 2>&1 & awk -v pid=$! '{ $3 = $5 = pid; print }' process >p; mv p process`)
	c.Exec("true").WantNot("left")
	c.Call("ssh_list_sessions", testbed.Args{"host": server.Alias}).WantMatch("killed SIGKILL task=" + whole)
	c.Call("ssh_cancel_command", testbed.Args{"task_id": whole}).Want("killed SIGKILL", "from outside", "before", "ended already")
	if len(server.Processes("sleep 303")) != 1 {
		t.Error("the process that has its ID was killed")
	}
}

func TestTaskFloodIsBounded(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	link := testbed.NewRelay(t, server.Host, 0)
	c := testbed.Connect(t, link.Host)
	id := c.Exec("echo first; sleep 0.5; yes | head -c 150000000; echo needle; yes | head -c 20000000; echo last; touch over; sleep 300", inBackground).TaskID()
	size := func() int {
		kilobytes, _ := strconv.Atoi(strings.Fields(server.Sh("du -k " + taskDir(id) + " 2>/dev/null; true"))[0])
		return kilobytes << 10
	}
	testbed.Eventually(t, "the flood's end", func() bool {
		if held := size(); held > 65<<20 {
			t.Errorf("the directory holds %d MiB", held>>20)
		}
		return server.Exists("over")
	})
	if _, down := link.Bytes(); down > 16<<20 || size() < 48<<20 {
		t.Errorf("%d MiB came while nobody watched, and %d MiB are kept", down>>20, size()>>20)
	}
	poll(c, id, testbed.Args{"wait_for": "needle"}).Want("running", "matched", "first\n", "last\n", "bytes left out")
	poll(c, id, testbed.Args{"from_byte": 50_000_000}).Want("running", "were dropped")
	poll(c, id, testbed.Args{"from_byte": 150_000_000}).Want("running", "\ny\ny\ny\nneedle\ny\n")
	c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled")
	if peak := c.PeakRSS(); peak > 64<<20 && !testbed.Race() {
		t.Errorf("sshmcp held %d MB", peak>>20)
	}
}

func TestTaskOnADiskThatFills(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.Start(t, testbed.Options{Disks: map[string]int{"~": 2 << 20}}).Host)
	last, _ := pollToEnd(c, c.Exec("seq 2000000; exit 4", inBackground).TaskID())
	last.Want("exit 4", "disk was full")
}

// storeTask installs a task of format 1, as the release that defined it left it.
func storeTask(server *testbed.Server) (id string) {
	id = "web1:aaaaaaaaaaaa"
	files, _ := filepath.Glob("testdata/task-format-1/*")
	for _, file := range files {
		content, _ := os.ReadFile(file)
		server.WriteFile(taskDir(id)+"/"+filepath.Base(file), string(content))
	}
	return id
}

func TestTaskDirectory(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	old, recent := c.Exec("echo old", inBackground).TaskID(), c.Exec("echo recent", inBackground).TaskID()
	running := c.Exec("sleep 300", inBackground).TaskID()
	poll(c, old).Want("exit 0")
	poll(c, recent).Want("exit 0")
	if loose := server.Sh("find " + taskStore + " -perm /077 ! -type l"); loose != "" {
		t.Errorf("others can read:\n%s", loose)
	}
	server.Sh(fmt.Sprintf("touch -d '8 days ago' %s %s; touch -d '6 days ago' %s", taskDir(old), taskDir(running), taskDir(recent)))

	stored := storeTask(server)
	c = c.Another()
	c.Exec("true").Want("exit 0", "earlier sshmcp", running).WantNot(recent)
	c.Exec("true").WantNot(running)
	poll(c, old).WantError("no task", recent, running)
	poll(c, "nonsense").WantError("no task")
	wantText(t, poll(c, recent), "exit 0\nrecent\n")
	wantText(t, poll(c, stored), "exit 3\nbefore\nafter\n[stderr]\nwarning\n")
}

func TestTaskPollSendsProgressAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	id := c.Exec(untilGo+"echo epoch 1; until [ -e stop ]; do sleep 0.05; done", inBackground).TaskID()
	server.WriteFile("go", "")
	waiting := c.Start("ssh_poll_task", testbed.Args{"task_id": id})
	testbed.Eventually(t, "progress", func() bool {
		seen := waiting.Progress()
		return len(seen) > 1 && strings.Contains(seen[len(seen)-1].Message, "epoch 1") && seen[0].Progress < seen[1].Progress
	})
	waiting.Cancel()
	c.Call("ssh_list_sessions", nil).Want("running")
	server.WriteFile("stop", "")
	wantText(t, poll(c, id), "exit 0\nepoch 1\n")
}

func TestTaskPollStartsNoProcessWhileItWaits(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Shell: "bash"})
	c := testbed.Connect(t, server.Host)
	id := c.Exec("sleep 300", inBackground).TaskID()
	call := c.Start("ssh_poll_task", testbed.Args{"task_id": id, "timeout_seconds": 50})
	// The server numbers its own processes, so a look at the last number is the only one that counts.
	last := func() (pid int) {
		_, _ = fmt.Sscan(server.Sh("echo $$"), &pid)
		return pid
	}
	testbed.Eventually(t, "the host is at rest", func() bool {
		before := last()
		time.Sleep(2 * time.Second)
		return last() == before+1
	})
	if call.Done() {
		t.Errorf("the poll has ended: %s", call.Wait().Text)
	}
}

func TestTaskEndsAreSeenAmongMany(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.Start(t, testbed.Options{}).Host)
	var ids []string
	for range 30 {
		ids = append(ids, c.Exec("until [ -e go ]; do sleep 1; done; exit 2", inBackground).Want("running").TaskID())
	}
	c.Exec("touch go")
	for _, id := range ids {
		wantText(t, poll(c, id), "exit 2\n")
	}
}
