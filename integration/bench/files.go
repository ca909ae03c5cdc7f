package main

import (
	"fmt"
	"strings"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

const setting = "setting = value\n"

var smallFile = strings.Repeat(setting, 100) + lastLine + "\n"

func (s *site) largeFile() string {
	return strings.Repeat(setting, s.size(mb)/len(setting)) + lastLine + "\n"
}

func (s *site) enterRead(body string, flags ...string) {
	s.server.WriteFile("file", body)
	s.enterBoth(func(c *testbed.Client) float64 {
		reply := c.Call("ssh_read_file", args{"host": alias, "path": "file"}).Want("", lastLine)
		s.equal("the count of lines", strings.Count(reply.Text, setting), strings.Count(body, setting))
		return took(reply)
	}, flags...)
	s.liveSSH(s.host).enter("cat file", strings.TrimSuffix(body, "\n"))
}

func readSmallFile(s *site) {
	s.enterRead(smallFile)
	s.raceWarm(15)
	if s.roundTrip == far {
		s.wantLead(1, "ssh")
	}
}

// readLargeFile makes room for the whole file in one reply, as cat sends all of it too.
func readLargeFile(s *site) {
	s.enterRead(s.largeFile(), "--max-output", fmt.Sprint(mb/2))
	s.race(3)
}

// change has replace turn one version of a file into the next, and checks it.
func (s *site) change(body string, replace func(old, next string) float64) float64 {
	old := strings.TrimPrefix(s.server.ReadFile("file"), body)
	var version int
	_, _ = fmt.Sscanf(old, "version %d", &version) // checked below
	next := fmt.Sprintf("version %d\n", version+1)
	elapsed := replace(old, next)
	s.equal("the file", s.server.ReadFile("file"), body+next)
	return elapsed
}

func (s *site) enterChange(body string, ours func(c *testbed.Client, old, next string) testbed.Reply, command func(old, next string) (text, stdin string)) {
	s.server.WriteFile("file", body+"version 0\n")
	s.enterBoth(func(c *testbed.Client) float64 {
		return s.change(body, func(old, next string) float64 { return took(ours(c, old, next).Want("")) })
	})
	o := s.liveSSH(s.host)
	s.peer("ssh", func() float64 {
		return s.change(body, func(old, next string) float64 {
			text, stdin := command(old, next)
			cmd := o.command("ssh", alias, text)
			cmd.Stdin = strings.NewReader(stdin)
			elapsed, _ := s.time(cmd)
			return elapsed
		})
	})
}

func (s *site) raceSmallChange() {
	s.raceWarm(12)
	if s.roundTrip == far {
		s.want(s.median(stdio) <= 6*millis(far), "at most 6 round trips")
	}
}

func (s *site) enterWrite(body string) {
	s.enterChange(body, func(c *testbed.Client, _, next string) testbed.Reply {
		return c.Call("ssh_write_file", args{"host": alias, "path": "file", "content": body + next})
	}, func(_, next string) (string, string) { return "cat >file", body + next })
}

func (s *site) enterEdit(body string) {
	s.enterChange(body, func(c *testbed.Client, old, next string) testbed.Reply {
		return c.Call("ssh_edit_file", args{"host": alias, "path": "file", "old_string": old, "new_string": next})
	}, func(old, next string) (string, string) {
		return fmt.Sprintf("sed -i 's/%s/%s/' file", strings.TrimSpace(old), strings.TrimSpace(next)), ""
	})
}
