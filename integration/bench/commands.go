package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func commandRows(b *bench) {
	for _, roundTrip := range roundTrips {
		b.row("Warm uname", roundTrip, warmCommand)
	}
	for _, roundTrip := range []time.Duration{local, far} {
		b.row("Warm uname, back to back", roundTrip, func(r *row) {
			r.burst = 10
			unameBesideSSH(r, testbed.Options{}, 40)
		})
		b.row("Warm uname, with limits on", roundTrip, func(r *row) {
			unameBesideSSH(r, testbed.Options{}, 30, "--allow-host", "web*", "--read-only-host", "db*", "--confirm-host", "prod*")
		})
		b.row("Warm uname, dialled by OpenSSH", roundTrip, func(r *row) {
			unameBesideSSH(r, testbed.Options{ViaOpenSSH: true}, 30)
		})
	}
	for _, roundTrip := range roundTrips {
		b.row("1 MB of output", roundTrip, largeOutput)
		b.row("100 kB script", roundTrip, largeScript)
	}
	b.row("Warm uname, 300 ms start-up file", far, slowStartUp)
	b.row("First call to a host", far, firstCall)
	b.row("Warm sudo", far, warmSudo)
	b.row("Warm sudo, with a password", far, warmSudoWithPassword)
}

func execOf(command, want string, more ...args) func(*testbed.Client) float64 {
	return func(c *testbed.Client) float64 { return took(c.Exec(command, more...).Want("exit 0", want)) }
}

func (r *row) wantLeadOnSSH() {
	switch r.roundTrip {
	case local:
		r.wantLead(3, "ssh")
	case far:
		r.wantLead(2, "ssh")
	}
}

func warmCommand(r *row) {
	s := r.site(testbed.Options{})
	s.enterBoth(execOf("uname", s.uname()))
	s.liveSSH(s.host).enter("uname", s.uname())
	s.enterPeerCommand("uname", s.uname())
	r.raceWarm(30)
	r.wantLeadOnSSH()
	r.want(r.lead() >= 2 || r.median(stdio) <= millis(r.roundTrip)+3, "2× ahead of all, or a round trip + 3 ms")
	if r.bench.http {
		r.want(r.median(overHTTP) <= r.median(stdio)+1, "HTTP adds at most 1 ms")
	}
}

func unameBesideSSH(r *row, options testbed.Options, rounds int, flags ...string) {
	s := r.site(options)
	s.enter(execOf("uname", s.uname()), flags...)
	s.liveSSH(s.host).enter("uname", s.uname())
	r.raceWarm(rounds)
	r.wantLeadOnSSH()
}

func slowStartUp(r *row) {
	s := r.site(testbed.Options{Files: map[string]string{".bashrc": "sleep 0.3\n"}})
	s.enter(execOf("uname", s.uname()))
	s.liveSSH(s.host).enter("uname", s.uname())
	s.enterPeerCommand("uname", s.uname())
	r.raceWarm(12)
	r.wantLead(6, "ssh")
}

func firstCall(r *row) {
	s := r.site(testbed.Options{})
	uname := execOf("uname", s.uname())
	r.ours(stdio, func() float64 {
		c := s.launch(testbed.Config{})
		defer s.leave(c)
		return uname(c)
	})
	s.freshSSH(s.host).enter("uname", s.uname())
	r.race(15)
	r.wantLead(1, "ssh")
}

// lines returns a command that prints about so many bytes, and then lastLine.
func lines(bytes int) string {
	return fmt.Sprintf("yes 'a line of some length, such as a build or a service writes to its log' | head -c %d; echo; echo %s", bytes, lastLine)
}

const lastLine = "THE-END"

func largeOutput(r *row) {
	s := r.site(testbed.Options{})
	s.enterBoth(execOf(lines(mb), lastLine))
	s.liveSSH(s.host).enter(lines(mb), lastLine)
	r.raceWarm(15)
}

// script returns a script of so many bytes, and what it prints.
func script(bytes int) (text, output string) {
	const line = "n=$((n + 1)) # each of these lines has to be run.\n"
	count := bytes / len(line)
	return strings.Repeat(line, count) + `echo "ran $n"`, fmt.Sprint("ran ", count)
}

func largeScript(r *row) {
	s := r.site(testbed.Options{})
	text, output := script(100_000)
	s.enterBoth(execOf(text, output))
	s.liveSSH(s.host).enter(text, output)
	r.raceWarm(15)
}

func warmSudo(r *row) {
	r.site(testbed.Options{Sudoers: "tester ALL=(ALL) NOPASSWD: ALL"}).raceSudo("sudo id -un", 1)
}

func warmSudoWithPassword(r *row) {
	const password = "sesame"
	s := r.site(testbed.Options{Password: password, Sudoers: "tester ALL=(ALL) ALL"})
	askpass := testbed.WriteFile(r, filepath.Join(s.dir, "askpass"), "#!/bin/sh\necho "+password+"\n", 0o755)
	// sudo runs twice, as the first run only checks the password.
	s.raceSudo("echo "+password+" | sudo -k -S -p '' id -un", 2, "--askpass", askpass)
}

// raceSudo sets the sudo argument beside a command that calls sudo itself.
func (s *site) raceSudo(command string, runs float64, flags ...string) {
	s.enter(execOf("id -un", "root", args{"sudo": true}), flags...)
	s.liveSSH(s.host).enter(command, "root")
	c := s.connect(testbed.Config{Hosts: []testbed.Host{s.server.Host}})
	const own = "sudo itself, with no delay"
	s.ours(own, func() float64 { return execOf(command, "root")(c) })
	s.raceWarm(30)
	s.want(s.median(stdio) <= millis(s.roundTrip)+runs*s.median(own)+6, "a round trip + %g× sudo itself + 6 ms", runs)
}
