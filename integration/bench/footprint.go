package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func footprintRows(b *bench) {
	b.row("From launch to the tool list", local, launchTime)
	b.row("Idle memory", local, idleMemory)
	b.row("Size of the tool list", local, func(r *row) {
		list, err := r.site(testbed.Options{}).launch(testbed.Config{}).Request("tools/list", nil)
		r.check(err)
		r.record(float64(len(list)), "bytes")
		r.wantUnder(12_000)
	})
	b.row("Peak memory, 700 MB on one line", local, func(r *row) {
		c := r.site(testbed.Options{}).launch(testbed.Config{})
		command := fmt.Sprintf("head -c %d /dev/zero | tr '\\0' x; echo; echo %s", r.size(700*mb), lastLine)
		finish(c, c.Exec(command)).Want("exit 0", lastLine)
		r.wantPeakUnder(c, 64)
	})
	b.row("Peak memory, 4 GiB up and down", local, hugeFile)
	b.row("Peak memory, 20,000 files up and down", local, func(r *row) {
		s := r.site(testbed.Options{})
		c := s.launch(testbed.Config{})
		for _, way := range []string{up, down} {
			s.copying(way, smallFiles(r.size(20_000))).byClient(c)
		}
		r.wantPeakUnder(c, 100)
	})
	b.row("Peak memory, 200 pooled hosts", local, pooledHosts)
}

func (r *row) wantPeakUnder(c *testbed.Client, megabytes float64) {
	r.record(float64(c.PeakRSS())/mb, "MB")
	r.wantUnder(megabytes)
}

// enterServers enters each MCP server, with a sample that launches it.
func (s *site) enterServers(sample func(testbed.Config) float64) {
	testbed.Binary(s)
	s.ours(stdio, func() float64 { return sample(testbed.Config{}) })
	s.peer(sshMCP, func() float64 { return sample(s.sshMCPConfig()) })
	s.peer(sshManager, func() float64 { return sample(s.sshManagerConfig()) })
}

func (s *site) listTools(config testbed.Config) *testbed.Client {
	c := s.launch(config)
	list, err := c.Request("tools/list", nil)
	s.check(err)
	s.equal("that the list has tools", strings.Contains(string(list), "inputSchema"), true)
	return c
}

func launchTime(r *row) {
	s := r.site(testbed.Options{})
	s.enterServers(func(config testbed.Config) float64 {
		c := s.listTools(config)
		defer c.Kill()
		return millis(time.Since(c.Started))
	})
	r.raceWarm(5)
	r.wantLead(20, sshMCP)
}

func idleMemory(r *row) {
	r.unit = "MB"
	s := r.site(testbed.Options{})
	s.enterServers(func(config testbed.Config) float64 {
		c := s.listTools(config)
		defer c.Kill()
		time.Sleep(500 * ms)
		now, _ := testbed.Memory(r, c.PID())
		return float64(now) / mb
	})
	r.race(1)
	r.wantLead(5, sshMCP)
}

func hugeFile(r *row) {
	s := r.site(testbed.Options{})
	c := s.launch(testbed.Config{})
	for _, way := range []string{up, down} {
		// A hole after some real data spares the disk one of the two copies.
		job := s.copying(way, oneFile(mib))
		r.check(os.Truncate(job.source, int64(r.size(4096))*mib))
		job.sum = r.checksum(job.source)
		job.byClient(c)
	}
	r.wantPeakUnder(c, 100)
}

func pooledHosts(r *row) {
	s := r.site(fleetOptions)
	hosts := s.fleet(r.size(200))
	c := s.launch(testbed.Config{Hosts: hosts})
	s.execOnAll(c, len(hosts))
	r.wantPeakUnder(c, 200)

	const idle = 3 * time.Second
	time.Sleep(time.Second)
	before := r.cpuTime(c.PID())
	time.Sleep(idle)
	used := r.cpuTime(c.PID()) - before
	r.want(used < idle/100, "idle CPU under 1%% (%.2f%%)", 100*used.Seconds()/idle.Seconds())
}

// cpuTime adds up the threads of a process.
func (r *row) cpuTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	if len(threads) == 0 {
		testbed.Skip(r, "/proc/PID/schedstat, to measure CPU time")
	}
	for _, path := range threads {
		var nanoseconds int64
		_, err := fmt.Sscan(testbed.ReadFile(r, path), &nanoseconds)
		r.check(err)
		total += time.Duration(nanoseconds)
	}
	return total
}
