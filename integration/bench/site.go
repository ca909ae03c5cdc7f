package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

type args = testbed.Args

const (
	alias   = testbed.DefaultAlias
	session = "bench"
)

// A site is a row's server, behind the row's delay.
type site struct {
	*row
	server *testbed.Server
	host   testbed.Host
	dir    string // on the local side
}

func (r *row) site(options testbed.Options) *site {
	s := &site{row: r, server: testbed.Start(r, options), dir: testbed.TempDir(r)}
	s.host = s.server.Host
	if r.roundTrip > 0 {
		s.host = testbed.NewRelay(r, s.host, r.roundTrip).Host
	}
	return s
}

// fleet returns n hosts, named node0 and so on, which all lead to the site's
// server by ports of their own.
func (s *site) fleet(n int) []testbed.Host {
	hosts := make([]testbed.Host, n)
	for i := range hosts {
		hosts[i] = testbed.NewRelay(s, s.server.Host, s.roundTrip).As(fmt.Sprint("node", i))
	}
	return hosts
}

// fleetOptions keep the one sshd behind a fleet from turning logins away.
var fleetOptions = testbed.Options{Config: []string{"MaxStartups 500"}}

// launch starts sshmcp, by default for the site's host.
func (s *site) launch(config testbed.Config) *testbed.Client {
	if config.Hosts == nil {
		config.Hosts = []testbed.Host{s.host}
	}
	config.Dir, config.Unrecorded = s.dir, true
	return testbed.Launch(s, config)
}

// connect starts sshmcp and has it log in.
func (s *site) connect(config testbed.Config) *testbed.Client {
	c := s.launch(config)
	c.Exec("true").Want("exit 0")
	return c
}

// enter enters sshmcp over stdio.
func (s *site) enter(sample func(*testbed.Client) float64, flags ...string) {
	c := s.connect(testbed.Config{Flags: flags})
	s.ours(stdio, func() float64 { return sample(c) })
}

// enterBoth enters sshmcp over each transport.
func (s *site) enterBoth(sample func(*testbed.Client) float64, flags ...string) {
	s.enter(sample, flags...)
	if s.bench.http {
		c := s.connect(testbed.Config{HTTP: true, Flags: flags})
		s.ours(overHTTP, func() float64 { return sample(c) })
	}
}

func quit(c *testbed.Client) {
	c.CloseStdin()
	c.Wait()
}

// leave also waits for the shells to end, which would otherwise slow the next contender's turn.
func (s *site) leave(c *testbed.Client) {
	quit(c)
	testbed.Eventually(s, "the shells have ended", func() bool { return len(s.server.Processes("")) == 0 })
}

func took(reply testbed.Reply) float64 { return millis(reply.Took) }

// finish polls for as long as a reply says that its work goes on.
func finish(c *testbed.Client, reply testbed.Reply) testbed.Reply {
	for total := reply.Took; reply.Is("running"); reply.Took = total {
		reply = c.Call("ssh_poll_task", args{"task_id": reply.TaskID(), "timeout_seconds": 50})
		total += reply.Took
	}
	return reply
}

// openSSH is OpenSSH's client, with a config for some hosts.
type openSSH struct {
	*row
	config string
}

// freshSSH logs in for every command.
func (s *site) freshSSH(hosts ...testbed.Host) openSSH {
	dir := testbed.TempDir(s)
	return openSSH{s.row, testbed.WriteConfig(s, dir, "Host *\n  BatchMode yes\n  ControlPath "+dir+"/%n.sock", hosts...)}
}

// liveSSH has a ControlMaster for each host.
func (s *site) liveSSH(hosts ...testbed.Host) openSSH {
	o := s.freshSSH(hosts...)
	for _, host := range hosts {
		o.background("-M", host.Alias)
	}
	for _, host := range hosts {
		testbed.Eventually(s, "the ControlMaster is up", func() bool {
			_, err := os.Stat(filepath.Join(filepath.Dir(o.config), host.Alias+".sock"))
			return err == nil
		})
	}
	return o
}

// background keeps an ssh that runs no command until the row ends.
func (o openSSH) background(arguments ...string) {
	cmd := o.command("ssh", append([]string{"-N"}, arguments...)...)
	o.check(cmd.Start())
	o.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// command returns ssh, scp or rsync.
func (o openSSH) command(program string, arguments ...string) *exec.Cmd {
	first := []string{"-F", o.config}
	if program == "rsync" {
		first = []string{"-a", "-e", "ssh -F " + o.config}
	}
	cmd := exec.Command(testbed.Need(o, program), append(first, arguments...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

// time runs cmd, which must succeed, and returns its time and output.
func (r *row) time(cmd *exec.Cmd) (float64, string) {
	var stdout, stderr bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	cmd.Stderr = &stderr
	var err error
	elapsed := timed(func() { err = cmd.Run() })
	if err != nil {
		r.Fatalf("%s: %.200s: %v\n%s", r.title(), cmd, err, &stderr)
	}
	return elapsed, stdout.String()
}

// enter enters ssh, with a command whose output must end in want.
func (o openSSH) enter(command, want string) {
	o.peer("ssh", func() float64 {
		elapsed, out := o.time(o.command("ssh", alias, command))
		o.equal("the end of ssh's output", out[max(0, len(out)-len(want)-1):], want+"\n")
		return elapsed
	})
}

// uname returns what that command prints on the site.
func (s *site) uname() string { return strings.TrimSpace(s.server.Sh("uname")) }
