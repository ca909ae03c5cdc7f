package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func TestTaskOutlivesItsDirectory(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	id := c.Exec("echo up; "+untilGo+"for i in $(seq 400); do echo $i; sleep 0.005; done; touch finished", inBackground).TaskID()
	poll(c, id, testbed.Args{"wait_for": "up"})
	server.Sh("rm -r " + taskStore + "; touch go")
	// The exit mark gets through if the recorder has not opened its file again by then.
	if poll(c, id).WantMatch("^(lost .*directory on the host is gone|exit 0)"); !server.Exists("finished") {
		t.Error("the command was cut short")
	}
}

func TestTaskEndsThoughItsMarkIsLostAndAChildPrintsOn(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Disks: map[string]int{"~": 3 << 20}})
	c := testbed.Connect(t, server.Host)
	id := c.Exec("head -c 1500000 /dev/zero >big; seq 500000; (sleep 1; rm big; while echo tick; do sleep 0.1; done) & exit 3", inBackground).TaskID()
	poll(c, id).Want("exit 3", "disk was full")
}

func TestTaskIsFollowedPastAPieceThatEndsLikeAMark(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.Start(t, testbed.Options{}).Host)
	id := c.Exec(`sleep 1; yes | head -c 4194303; printf '\036'; sleep 1; echo READY; sleep 300`, inBackground).TaskID()
	poll(c, id, testbed.Args{"wait_for": "READY"}).Want("running", "matched")
}

func TestTaskThatHasEndedIsNotFetchedWhole(t *testing.T) {
	t.Parallel()
	link := testbed.NewRelay(t, testbed.Start(t, testbed.Options{}).Host, 0)
	c := testbed.Connect(t, link.Host)
	id := c.Exec("seq 4000000", inBackground).TaskID()
	pollToEnd(c, id)
	_, before := link.Bytes()
	for range 6 {
		poll(c.Another(), id).Want("exit 0", "\n4000000\n")
	}
	if _, after := link.Bytes(); after-before > 20<<20 {
		t.Errorf("six polls fetched %d MiB", (after-before)>>20)
	}
}

func TestTaskOfASessionShowsNoGapWhereItsStateWas(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	c.Call("ssh_connect", testbed.Args{"name": "s", "host": server.Alias})
	// This trap runs between the report of the state and the exit mark.
	id := c.Exec("trap 'echo saved >&2; "+untilGo+"echo end >&2' EXIT; v=1", testbed.Args{"session": "s", "wait_for": "saved"}).TaskID()
	server.WriteFile("go", "")
	poll(c, id).Want("exit 0")
	wantText(t, poll(c.Another(), id), "exit 0\n[stderr]\nsaved\nend\n")
	c.Exec("echo $v", testbed.Args{"session": "s"}).WantOutput("1\n")
}

// BusyBox's tail does not notice a closed channel.
func TestTaskFollowerThatAnswersTooLateLeavesNoProcess(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, accounts["busybox"])
	c := testbed.Connect(t, server.Host)
	id := c.Exec(untilGo+"exit 3", inBackground).TaskID()
	testbed.Eventually(t, "the follower", func() bool { return len(server.Processes("tail -c")) == 2 })
	tail, all := server.Processes("-f out.b")[0], server.Processes("")
	follower := all[slices.IndexFunc(all, func(p testbed.Process) bool { return p.PID == tail.Parent })].Parent
	server.Sh(fmt.Sprint("kill -STOP ", follower, " ", tail.PID, "; touch go"))
	poll(c, id, testbed.Args{"timeout_seconds": 3}).Want("running")
	c.Kill()
	server.Sh(fmt.Sprint("sleep 0.5; kill -CONT ", follower))
	testbed.Eventually(t, "the follower's end", func() bool { return len(server.Processes("tail -c")) == 0 })
}
