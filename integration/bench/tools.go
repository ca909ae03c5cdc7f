package main

import (
	"fmt"
	"net"
	"strings"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// toolRows time the tools that the other groups leave out.
func toolRows(b *bench) {
	for _, tool := range []struct {
		name, want string
		args       args
	}{
		{"ssh_list_hosts", alias, args{}},
		{"ssh_host_info", "127.0.0.1", args{"host": alias}},
		{"ssh_list_sessions", "", args{}},
		{"ssh_get_monitoring_url", "token=", args{}},
	} {
		b.row(tool.name, local, func(r *row) {
			r.site(testbed.Options{}).enterBoth(func(c *testbed.Client) float64 {
				return took(c.Call(tool.name, tool.args).Want("", tool.want))
			})
			r.raceWarm(15)
		})
	}
	for _, tool := range []struct {
		name    string
		measure func(*site)
	}{
		{"Read a small file", readSmallFile},
		{"Write a small file", func(s *site) { s.enterWrite(smallFile); s.raceSmallChange() }},
		{"Edit a small file", func(s *site) { s.enterEdit(smallFile); s.raceSmallChange() }},
		{"Read 1 MB, with --max-output raised", readLargeFile},
		{"Write a 1 MB file", func(s *site) { s.enterWrite(s.largeFile()); s.race(3) }},
		{"Edit a 1 MB file", func(s *site) { s.enterEdit(s.largeFile()); s.race(3) }},
		{"Open and end a session", openSession},
		{"Cancel a task", cancelTask},
		{"Answer a prompt", answerPrompt},
		{"Open and close a forward", openForward},
	} {
		for _, roundTrip := range roundTrips {
			b.row(tool.name, roundTrip, func(r *row) { tool.measure(r.site(testbed.Options{})) })
		}
	}
}

func openSession(s *site) {
	s.enterBoth(func(c *testbed.Client) float64 {
		return took(c.Call("ssh_connect", args{"name": session, "host": alias}).Want("")) +
			took(c.Call("ssh_disconnect", args{"session": session}).Want(""))
	})
	s.race(3)
}

func cancelTask(s *site) {
	s.enterBoth(func(c *testbed.Client) float64 {
		id := c.Exec("sleep 987", args{"background": true}).TaskID()
		reply := c.Call("ssh_cancel_command", args{"task_id": id}).Want("cancelled")
		s.equal("the list of survivors", fmt.Sprint(s.server.Processes("sleep 987")), "[]")
		return took(reply)
	})
	s.race(3)
}

func answerPrompt(s *site) {
	s.enterBoth(func(c *testbed.Client) float64 {
		prompt := c.Exec(`read -rp 'Go on? [y/N] ' answer; echo "got $answer"`, args{"tty": true}).Want("running", "Go on?")
		return took(prompt) + took(c.Call("ssh_send_input", args{"task_id": prompt.TaskID(), "text": "y\n"}).Want("", "got y"))
	})
	s.race(3)
}

func openForward(s *site) {
	const size = 1000
	service := serveBytes(s.row, size)
	s.enterBoth(func(c *testbed.Client) float64 {
		opened := c.Call("ssh_forward", args{"host": alias, "remote": service}).Want("")
		addr := strings.Fields(opened.Text)[0]
		s.fetch(addr, size)
		closed := c.Call("ssh_forward", args{"host": alias, "remote": service, "close": true}).Want("closed")
		if conn, err := net.Dial("tcp", addr); err == nil {
			_ = conn.Close()
			s.Fatalf("%s: %s still listens", s.title(), addr)
		}
		return took(opened) + took(closed)
	})
	s.race(3)
}
