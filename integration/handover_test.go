package integration

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func TestTasksThatAreMadeAllAtOnceLoseNothing(t *testing.T) {
	c := testbed.Connect(t, testbed.Start(t, testbed.Options{}).Host)
	calls := make([]*testbed.Pending, 80)
	for i := range calls {
		calls[i] = c.StartExec(fmt.Sprint("sleep 4; echo ", i), testbed.Args{"timeout_seconds": 2})
	}
	for i, call := range calls {
		last := call.Wait()
		stdout := wholeStdout(last)
		if !last.Is("exit") {
			var rest string
			last, rest = pollToEnd(c, last.TaskID())
			stdout += rest
		}
		if last.Want("exit 0").WantNot("gap"); stdout != fmt.Sprintln(i) {
			t.Errorf("call %d printed %q", i, stdout)
		}
	}
}

func TestTaskIsFoundAfterAFreezeAndAnExit(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	link := testbed.NewRelay(t, server.Host, 0)
	config := testbed.Config{Hosts: []testbed.Host{link.Host}, Env: []string{"XDG_STATE_HOME=" + testbed.TempDir(t)}}
	state := strings.TrimPrefix(config.Env[0], "XDG_STATE_HOME=") + "/sshmcp/"
	c := testbed.Launch(t, config)
	c.StartExec("touch talks; " + untilGo + "seq 3000000; exit 6")
	c.StartExec("touch quiet; " + untilGo + "touch ended; exit 7")
	testbed.Eventually(t, "the commands", func() bool { return server.Exists("talks") && server.Exists("quiet") })
	link.Freeze()
	c.CloseStdin()
	c.Wait()
	server.WriteFile("go", "")
	testbed.Eventually(t, "the quiet one's end", func() bool { return server.Exists("ended") })

	later := testbed.Launch(t, config)
	later.Call("ssh_list_sessions", onWeb1).Want("", "touch talks")
	var ends []string
	for _, id := range regexp.MustCompile(`web1:\w+`).FindAllString(testbed.ReadFile(t, state+"audit.jsonl"), -1) {
		last := poll(later, id).Want("exit", "gap")
		ends = append(ends, last.Text[:len("exit 6")])
	}
	if left, _ := os.ReadDir(state + "unsettled"); len(left) > 0 || !matches(`^(exit 6,exit 7|exit 7,exit 6)$`, strings.Join(ends, ",")) {
		t.Errorf("they ended with %q, and %v are left", ends, left)
	}
}

func TestTaskOutputMakesRoomForACommands(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.Start(t, testbed.Options{}).Host)
	const talk = "seq -f %0999g 15000; echo ready; sleep 99" // 15 MB
	ready := testbed.Args{"wait_for": "ready"}
	for _, id := range []string{c.Exec(talk, ready, inBackground).TaskID(), c.Exec(talk, ready).TaskID()} {
		poll(c, id, testbed.Args{"grep": "0005000"}).Want("running", "1 matching").WantNot("dropped")
	}
}

func TestTaskIsWholeWhenItsJumpHostIsDisconnected(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.With("ProxyJump gate"), testbed.Start(t, testbed.Options{}).As("gate"))
	call := c.StartExec("touch began; for i in $(seq 100); do echo $i; sleep 0.02; done")
	testbed.Eventually(t, "the command", func() bool { return server.Exists("began") })
	c.Call("ssh_disconnect", testbed.Args{"host": "gate"})
	call.Wait().Want("exit 0").WantNot("gap").WantOutput(numbers(100))
}

func TestTaskThatARebootCaughtInItsCallCanBePolled(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Sudoers: "tester ALL=(ALL) NOPASSWD: ALL"})
	c := testbed.Connect(t, server.Host)
	call := c.StartExec("sleep 0.5; touch began; sleep 99")
	testbed.Eventually(t, "the command", func() bool { return server.Exists("began") })
	server.Reboot()
	poll(c, call.Wait().WantMatch("^(lost|killed)").TaskID()).WantMatch("reboot")
}
