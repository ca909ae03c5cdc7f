package main

import (
	"fmt"
	"strings"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// toolRows time the tools that the other groups leave out, on small inputs.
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
		{"Read a small file", readFile},
		{"Write a small file", writeFile},
		{"Edit a small file", editFile},
		{"Open and end a session", openSession},
		{"Cancel a task", cancelTask},
		{"Answer a prompt", answerPrompt},
	} {
		for _, roundTrip := range roundTrips {
			b.row(tool.name, roundTrip, func(r *row) { tool.measure(r.site(testbed.Options{})) })
		}
	}
}

var smallFile = strings.Repeat("setting = value\n", 100) + lastLine + "\n"

func readFile(s *site) {
	s.server.WriteFile("small", smallFile)
	s.enterBoth(func(c *testbed.Client) float64 {
		return took(c.Call("ssh_read_file", args{"host": alias, "path": "small"}).Want("", lastLine))
	})
	s.liveSSH(s.host).enter("cat small", lastLine)
	s.raceWarm(15)
	if s.roundTrip == far {
		s.wantLead(1, "ssh")
	}
}

// change has replace turn one version of a file into the next, and checks it.
func (s *site) change(replace func(old, next string) float64) float64 {
	old := strings.TrimPrefix(s.server.ReadFile("small"), smallFile)
	var version int
	_, _ = fmt.Sscanf(old, "version %d", &version) // checked below
	next := fmt.Sprintf("version %d\n", version+1)
	elapsed := replace(old, next)
	s.equal("the file", s.server.ReadFile("small"), smallFile+next)
	return elapsed
}

func (s *site) raceChange(ours func(c *testbed.Client, old, next string) testbed.Reply, command func(old, next string) (text, stdin string)) {
	s.server.WriteFile("small", smallFile+"version 0\n")
	s.enterBoth(func(c *testbed.Client) float64 {
		return s.change(func(old, next string) float64 { return took(ours(c, old, next).Want("")) })
	})
	o := s.liveSSH(s.host)
	s.peer("ssh", func() float64 {
		return s.change(func(old, next string) float64 {
			text, stdin := command(old, next)
			cmd := o.command("ssh", alias, text)
			cmd.Stdin = strings.NewReader(stdin)
			elapsed, _ := s.time(cmd)
			return elapsed
		})
	})
	s.raceWarm(12)
	if s.roundTrip == far {
		s.want(s.median(stdio) <= 6*millis(far), "at most 6 round trips")
	}
}

func writeFile(s *site) {
	s.raceChange(func(c *testbed.Client, _, next string) testbed.Reply {
		return c.Call("ssh_write_file", args{"host": alias, "path": "small", "content": smallFile + next})
	}, func(_, next string) (string, string) { return "cat >small", smallFile + next })
}

func editFile(s *site) {
	s.raceChange(func(c *testbed.Client, old, next string) testbed.Reply {
		return c.Call("ssh_edit_file", args{"host": alias, "path": "small", "old_string": old, "new_string": next})
	}, func(old, next string) (string, string) {
		return fmt.Sprintf("sed -i 's/%s/%s/' small", strings.TrimSpace(old), strings.TrimSpace(next)), ""
	})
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
