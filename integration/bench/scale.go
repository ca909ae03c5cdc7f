package main

import (
	"crypto/ed25519"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// A job does work of size n in a new process, and returns that and its time.
type job func(s *site, n int) (*testbed.Client, float64)

// scaleRows set each input at ten times its usual size beside the usual.
func scaleRows(b *bench) {
	for _, input := range []struct {
		name  string
		large int
		job   job
	}{
		{"a 1 MB script", mb, scriptJob},
		{"100 MB of output", 100 * mb, func(s *site, n int) (*testbed.Client, float64) {
			c := s.connect(testbed.Config{})
			return c, execOf(lines(n), lastLine)(c)
		}},
		{"an edit in 5 MB", 5 * mb, editJob},
		{"a 500 MiB file", 500 * mib, func(s *site, n int) (*testbed.Client, float64) { return uploadJob(s, oneFile(n)) }},
		{"a tree of 20,000 files", 20_000, func(s *site, n int) (*testbed.Client, float64) { return uploadJob(s, smallFiles(n)) }},
		{"a config of 5,000 hosts", 5000, configJob},
		{"50,000 known hosts", 50_000, knownHostsJob},
		{"200 hosts", 200, func(s *site, n int) (*testbed.Client, float64) {
			c := s.launch(testbed.Config{Hosts: s.fleet(n)})
			return c, s.execOnAll(c, n)
		}},
		{"100 tasks, started, listed and polled", 100, tasksJob},
		{"a cancel among 100 tasks", 100, cancelJob},
		{"50 viewers", 50, viewersJob},
	} {
		b.row("Tenfold: "+input.name, local, func(r *row) { tenfold(r, max(10, r.size(input.large)), input.job) })
	}
}

func tenfold(r *row, large int, work job) {
	const usual = "a tenth"
	peak := map[string]float64{}
	for name, n := range map[string]int{stdio: large, usual: large / 10} {
		r.ours(name, func() float64 {
			c, elapsed := work(r.site(fleetOptions), n)
			defer quit(c)
			peak[name] = float64(c.PeakRSS()) / mb
			return elapsed
		})
	}
	r.race(5)
	// Work that grows exactly as its input would miss a bare 10 every other run.
	r.wantAtMost(12, usual)
	r.want(peak[stdio] <= 10*peak[usual], "memory at most 10× (%.0f MB, %.0f MB)", peak[stdio], peak[usual])
}

func scriptJob(s *site, n int) (*testbed.Client, float64) {
	c := s.connect(testbed.Config{})
	return c, execOf(script(n))(c)
}

func editJob(s *site, n int) (*testbed.Client, float64) {
	c := s.connect(testbed.Config{})
	body := strings.Repeat("setting = value\n", n/16)
	s.server.WriteFile("large", body+"old\n")
	reply := c.Call("ssh_edit_file", args{"host": alias, "path": "large", "old_string": "old", "new_string": "new"}).Want("")
	s.equal("the file", s.server.ReadFile("large"), body+"new\n")
	return c, took(reply)
}

func uploadJob(s *site, files shape) (*testbed.Client, float64) {
	c := s.connect(testbed.Config{})
	return c, s.copying(up, files).byClient(c)
}

func configJob(s *site, n int) (*testbed.Client, float64) {
	var config strings.Builder
	for i := range n {
		fmt.Fprintf(&config, "Host spare%d\n  HostName 127.0.0.1\n  Port %d\n", i, s.host.Port)
	}
	c := s.launch(testbed.Config{SSHConfig: config.String()})
	last := fmt.Sprint("spare", n-1)
	return c, took(c.Call("ssh_list_hosts", args{"pattern": last}).Want("", last)) + execOf("echo in", "in")(c)
}

func knownHostsJob(s *site, n int) (*testbed.Client, float64) {
	key, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	s.check(err)
	var known strings.Builder
	for i := range n {
		fmt.Fprintln(&known, knownhosts.Line([]string{knownhosts.HashHostname(fmt.Sprint("spare", i))}, key))
	}
	c := s.launch(testbed.Config{})
	path := filepath.Join(filepath.Dir(c.ConfigFile), "known_hosts")
	testbed.WriteFile(s, path, known.String()+testbed.ReadFile(s, path), 0o600)
	return c, execOf("echo in", "in")(c)
}

func startTasks(c *testbed.Client, n int) (ids []string) {
	for range n {
		ids = append(ids, c.Exec("sleep 987", args{"background": true}).Want("running").TaskID())
	}
	return ids
}

func tasksJob(s *site, n int) (*testbed.Client, float64) {
	c := s.connect(testbed.Config{})
	// The first task finds a shell waiting, which would flatter the smaller job.
	finish(c, c.Exec("true", args{"background": true})).Want("exit 0")
	return c, timed(func() {
		ids := startTasks(c, n)
		c.Call("ssh_list_sessions", args{"host": alias}).Want("", "sleep 987")
		var sleeping []testbed.Process
		testbed.Eventually(s, "every task sleeps", func() bool {
			sleeping = s.server.Processes("sleep 987")
			return len(sleeping) == n
		})
		s.server.Kill(sleeping...)
		for _, id := range ids {
			c.Call("ssh_poll_task", args{"task_id": id}).Want("exit 137")
		}
	})
}

// cancelJob is one cancel, whose input is the host's process table.
func cancelJob(s *site, n int) (*testbed.Client, float64) {
	c := s.connect(testbed.Config{})
	return c, took(c.Call("ssh_cancel_command", args{"task_id": startTasks(c, n)[0]}).Want("cancelled"))
}
