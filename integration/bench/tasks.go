package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func taskRows(b *bench) {
	for _, roundTrip := range roundTrips {
		b.row("Warm uname in a session", roundTrip, func(r *row) {
			sessionCommand(r, "uname")
			if roundTrip == far {
				r.wantUnder(millis(far) + 6)
			}
		})
	}
	// Its shell reports the state as well, which programs alone are spared.
	b.row("A script that changes a session", far, func(r *row) { sessionCommand(r, "cd . && n=$((n + 1)) && uname") })
	for _, roundTrip := range roundTrips {
		b.row("From a task's end to the poll's reply", roundTrip, pollLatency)
	}
	b.row("uname on 40 hosts, cold", far, coldFleet)
	b.row("uname on 40 hosts, warm", far, warmFleet)
	b.row("A task that prints 100 MB", far, func(r *row) { talkative(r, true) })
	b.row("A command that prints 100 MB", far, func(r *row) { talkative(r, false) })
	b.row("200 calls at once on one host", far, manyCalls)
}

func sessionCommand(r *row, command string) {
	s := r.site(testbed.Options{})
	opened := map[*testbed.Client]bool{}
	uname := execOf(command, s.uname(), args{"session": session})
	s.enterBoth(func(c *testbed.Client) float64 {
		if !opened[c] {
			c.Call("ssh_connect", args{"name": session, "host": alias}).Want("")
			opened[c] = true
		}
		return uname(c)
	})
	s.liveSSH(s.host).enter(command, s.uname())
	r.raceWarm(24)
}

// pollLatency ends a task by writing to the FIFO that it reads.
func pollLatency(r *row) {
	s := r.site(testbed.Options{})
	s.server.Sh("mkfifo gate")
	s.enterBoth(func(c *testbed.Client) float64 {
		id := c.Exec("read -r code <gate; exit $code", args{"background": true}).TaskID()
		poll := c.Start("ssh_poll_task", args{"task_id": id})
		time.Sleep(4*r.roundTrip + 50*ms)
		gate, err := os.OpenFile(s.server.Path("gate"), os.O_RDWR, 0)
		r.check(err)
		defer gate.Close()
		return timed(func() {
			fmt.Fprintln(gate, 7)
			poll.Wait().Want("exit 7")
		})
	})
	if r.roundTrip != far {
		r.race(3)
		return
	}
	r.race(7)
	r.wantUnder(millis(far) + 20)
}

// execOnAll has each host add a line to a file, as a reply that groups equal
// results cannot show by its text that every host ran the command.
func (s *site) execOnAll(c *testbed.Client, hosts int) float64 {
	s.server.WriteFile("ran", "")
	reply := c.Exec("uname; echo >>ran", args{"hosts": []string{"node*"}, "timeout_seconds": 55})
	if ran := len(s.server.ReadFile("ran")); ran != hosts {
		s.Fatalf("%s: %d of %d hosts ran the command, and the reply was:\n%s", s.title(), ran, hosts, reply.Text)
	}
	return took(reply.Want("", "exit 0", s.uname()))
}

func (s *site) enterXargs(o openSSH, hosts []testbed.Host) {
	var names strings.Builder
	for _, host := range hosts {
		fmt.Fprintln(&names, host.Alias)
	}
	s.peer("xargs ssh", func() float64 {
		cmd := exec.Command("xargs", "-P32", "-I{}", "ssh", "-n", "-F", o.config, "{}", "uname; echo >>ran")
		cmd.Stdin = strings.NewReader(names.String())
		elapsed, out := s.time(cmd)
		s.equal("the output", out, strings.Repeat(s.uname()+"\n", len(hosts)))
		return elapsed
	})
}

func coldFleet(r *row) {
	s := r.site(fleetOptions)
	hosts := s.fleet(r.size(40))
	r.ours(stdio, func() float64 {
		c := s.launch(testbed.Config{Hosts: hosts})
		defer s.leave(c)
		return s.execOnAll(c, len(hosts))
	})
	s.enterXargs(s.freshSSH(hosts...), hosts)
	r.race(15)
	r.wantLead(2, "xargs ssh")
}

func warmFleet(r *row) {
	s := r.site(fleetOptions)
	hosts := s.fleet(r.size(40))
	c := s.launch(testbed.Config{Hosts: hosts})
	r.ours(stdio, func() float64 { return s.execOnAll(c, len(hosts)) })
	s.enterXargs(s.liveSSH(hosts...), hosts)
	r.raceWarm(15)
	r.wantLead(2, "xargs ssh")
}

func talkative(r *row, background bool) {
	s := r.site(testbed.Options{})
	s.server.Sh("{ " + lines(r.size(100*mb)) + "; } >log")
	s.enter(func(c *testbed.Client) float64 {
		return took(finish(c, c.Exec("cat log", args{"background": background})).Want("exit 0", lastLine))
	})
	s.liveSSH(s.host).enter("cat log", lastLine)
	r.race(3)
	r.wantAtMost(1.5, "ssh")
}

func manyCalls(r *row) {
	s := r.site(testbed.Options{})
	s.enter(func(c *testbed.Client) float64 {
		return timed(func() {
			calls := make([]*testbed.Pending, r.size(200))
			for i := range calls {
				calls[i] = c.StartExec(fmt.Sprint("echo ", i))
			}
			for i, call := range calls {
				call.Wait().WantOutput(fmt.Sprint(i))
			}
		})
	})
	r.race(3)
}
