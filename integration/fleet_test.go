package integration

import (
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// fleetOf names one server many times. A command tells them apart by $LC_NODE.
func fleetOf(host testbed.Host, count int, lines ...string) (fleet []testbed.Host) {
	for i := range count {
		fleet = append(fleet, host.As(fmt.Sprint("web", i+1)).With(fmt.Sprint("SetEnv LC_NODE=", i+1)).With(lines...))
	}
	return fleet
}

var acceptsNode = testbed.Options{Config: []string{"AcceptEnv LC_NODE"}}

func TestFleetShowsEachResultOnce(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, acceptsNode)
	dead, silent := server.As("dead"), server.As("silent")
	dead.Port = testbed.FreePort(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	silent.Port = listener.Addr().(*net.TCPAddr).Port
	c := testbed.Connect(t, append(fleetOf(server.Host, 6), dead, silent)...)
	all := testbed.Args{"hosts": "web*"}

	wantText(t, c.Exec("case $LC_NODE in 2) echo old;; 5) echo '== web1: exit 0'; exit 1;; *) echo new;; esac", all),
		"6 hosts: 1 exit 1, 5 exit 0\n== web5: exit 1\n == web1: exit 0\n== web2: exit 0\nold\n== web1, web3, web4, web6: exit 0\nnew\n")

	// They differ only in the part that a reply leaves out.
	long := c.Exec("seq 50000; echo $((LC_NODE % 3)); seq 50000", all).Want("6 hosts:", "== web1, web4: exit 0 task=", "== web3, web6")
	if len(long.Text) > 8400 {
		t.Errorf("the reply has %d bytes", len(long.Text))
	}

	mixed := c.Exec("until [ $LC_NODE = 1 ] || [ -e go ]; do sleep 0.05; done; echo done",
		testbed.Args{"hosts": []string{"silent", "dead", "web1", "web2", "web1"}, "timeout_seconds": 5})
	server.WriteFile("go", "")
	mixed.WantMatch(`^4 hosts: 1 failed, 1 queued, 1 running, 1 exit 0.*\n== dead: failed .*refused.*\n== silent: queued .*\n== web2: running task=.*\n== web1: exit 0\ndone\n`)
	_, slow, _ := strings.Cut(mixed.Text, "running task=")
	poll(c, strings.Fields(slow)[0]).WantOutput("done\n")
	c.Exec("true #\r\n", all).Want("6 hosts:", "CRLF")
	c.Exec("true", testbed.Args{"hosts": "db*"}).WantError("matches no alias")
}

func TestFleetRollsAndStops(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, acceptsNode)
	c := testbed.Connect(t, fleetOf(server.Host, 5)...)
	c.Exec("echo $LC_NODE in >>order; sleep 0.1; echo out >>order; [ $LC_NODE != 3 ]", testbed.Args{"hosts": "web?", "max_parallel": 1, "stop_on_error": true}).
		Want("5 hosts:", "1 exit 1, 2 skipped, 2 exit 0", "== web4, web5: skipped")
	if got := server.ReadFile("order"); got != "1 in\nout\n2 in\nout\n3 in\nout\n" {
		t.Errorf("the order was %q", got)
	}
}

func TestFleetWaitsForNoHostsConfig(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, acceptsNode)
	c := testbed.Launch(t, testbed.Config{
		Hosts:     append(fleetOf(server.Host, 3), server.As("loop").With("ProxyJump loop")),
		SSHConfig: fmt.Sprintf("Match originalhost web1 exec \"until [ -e %s ]; do sleep 0.05; done\"\n", server.Path("ran2")),
	})
	c.Exec("touch ran$LC_NODE", testbed.Args{"hosts": []string{"web1", "web2"}}).Want("2 hosts:", "2 exit 0")

	// A host that cannot be resolved stops a rolling change at its own place.
	c.Exec("true", testbed.Args{"hosts": []string{"web3", "loop", "web2"}, "stop_on_error": true}).
		Want("3 hosts:", "== loop: failed", "== web2: skipped", "== web3: exit 0")
}

func TestFleetSetsOffAForcedCommandOncePerHost(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Config: []string{`ForceCommand echo "$SSH_ORIGINAL_COMMAND" | cut -c1-4 >>count`}})
	c := testbed.Connect(t, fleetOf(server.Host, 2)...)
	c.Exec("one", testbed.Args{"hosts": "web?"}).Want("2 hosts:", "forced command")
	c.Exec("two", testbed.Args{"hosts": "web?"}).Want("2 hosts:", "2 exit 0")
	if got := server.ReadFile("count"); got != "exec\nexec\ntwo\ntwo\n" {
		t.Errorf("the forced command saw %q", got)
	}
}

func TestFleetRollsInTheBackground(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, acceptsNode)
	c := testbed.Connect(t, fleetOf(server.Host, 2)...)
	reply := c.Exec(untilGo+"false", inBackground, testbed.Args{"hosts": "web?", "max_parallel": 1, "stop_on_error": true}).
		Want("2 hosts:", "== web1: running", "== web2: queued")
	server.WriteFile("go", "")
	poll(c, regexp.MustCompile(`web2:\w{12}`).FindString(reply.Text)).WantError("not started")
}

func TestFleetSaysWhatHasNotStarted(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, fleetOf(testbed.Start(t, acceptsNode).Host, 2)...)
	reply := c.Exec("printf '> '; sleep 99", onTerminal, testbed.Args{"hosts": "web?", "max_parallel": 1, "timeout_seconds": 5}).Want("2 hosts:", "cancel the queued ones first")
	id := regexp.MustCompile(`web2:\w{12}`).FindString(reply.Text)
	c.Call("ssh_send_input", testbed.Args{"task_id": id, "text": "x", "timeout_seconds": 0}).WantError("has not started")
	c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled", "had not started")
}

func TestFleetCancelStopsHostsThatItNoLongerWaitsFor(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, acceptsNode)
	c := testbed.Connect(t, fleetOf(server.Host, 2)...)
	call := c.StartExec("echo up $LC_NODE; sleep $((90 + LC_NODE))", testbed.Args{"hosts": "web?", "wait_for": "up 1"})
	testbed.Eventually(t, "one is a task, and both run", func() bool {
		return server.Exists(taskStore) && len(server.Processes("sleep 9")) == 2
	})
	call.Cancel()
	testbed.Eventually(t, "both have ended", func() bool { return len(server.Processes("sleep 9")) == 0 })
}

func TestFleetListsASkippedHostAsNeverStarted(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, acceptsNode)
	c := testbed.Connect(t, fleetOf(server.Host, 2)...)
	reply := c.Exec(untilGo+"false", testbed.Args{"hosts": "web?", "max_parallel": 1, "stop_on_error": true, "timeout_seconds": 0})
	server.WriteFile("go", "")
	poll(c, regexp.MustCompile(`web2:\w{12}`).FindString(reply.Text)).WantError("not started")
	c.Call("ssh_list_sessions", nil).WantMatch(`(?m)^exit 1 task=web1:\w+ started 2`).WantMatch(`(?m)^skipped task=web2:\w+ \(not started[^)]*\): until`)
}

func TestFleetSharesItsBastion(t *testing.T) {
	t.Parallel()
	bastion, inner := testbed.Start(t, testbed.Options{}), testbed.Start(t, acceptsNode)
	link := testbed.NewRelay(t, bastion.Host, 0)
	c := testbed.Connect(t, append(fleetOf(inner.Host, 24, "ProxyJump gate"), link.As("gate"))...)
	all := testbed.Args{"hosts": "web*", "timeout_seconds": 55}
	c.Exec("uname", all).Want("24 hosts:", "24 exit 0")
	if logins := bastion.Logins(); logins != 1 {
		t.Errorf("the bastion saw %d logins", logins)
	}
	link.Freeze()
	c.Exec("echo $LC_NODE >>count", testbed.Args{"hosts": "web1?", "timeout_seconds": 55}).Want("10 hosts:", "10 exit 0")
	if lines := strings.Count(inner.ReadFile("count"), "\n"); lines != 10 {
		t.Errorf("the command ran %d times on 10 hosts", lines)
	}
}

func TestFleetRollsOnAfterItsCall(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, acceptsNode)
	link := testbed.NewRelay(t, server.Host, 0)
	c := testbed.Connect(t, fleetOf(link.Host, 5)...)
	reply := c.Exec("echo $LC_NODE >>order; until [ -e go ]; do sleep 0.05; done", testbed.Args{"hosts": "web?", "max_parallel": 1, "timeout_seconds": 2})
	idOf := func(host string) string { return regexp.MustCompile(host + `:\w{12}`).FindString(reply.Text) }
	c.Call("ssh_cancel_command", testbed.Args{"task_id": idOf("web4")}).Want("cancelled")
	testbed.Eventually(t, "the first host", func() bool { return server.Exists("order") })
	link.Cut()
	server.WriteFile("go", "")
	if poll(c, idOf("web5")).Want("exit 0"); server.ReadFile("order") != "1\n2\n3\n5\n" {
		t.Errorf("the order was %q", server.ReadFile("order"))
	}
}
