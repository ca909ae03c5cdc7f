package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// The names of our own two contenders.
const (
	stdio    = "sshmcp"
	overHTTP = "over HTTP"
)

// A row is one kind of work, and its results. Less is always better.
type row struct {
	testbed.TB
	bench     *bench
	name      string
	roundTrip time.Duration
	unit      string
	burst     int // how many samples a contender takes in one turn

	contenders       []*contender
	targets          []string
	missed           bool
	finished, failed bool
}

type contender struct {
	name    string
	sample  func() float64
	samples []float64
	// ours is true of sshmcp in any setting, and false of a peer.
	ours bool
}

func (r *row) title() string { return fmt.Sprintf("%s, %d ms", r.name, r.roundTrip.Milliseconds()) }

// size scales an input down in a quick run.
func (r *row) size(full int) int {
	if r.bench.quick {
		return max(2, full/20)
	}
	return full
}

func (r *row) check(err error) {
	if err != nil {
		r.Fatalf("%s: %v", r.title(), err)
	}
}

func (r *row) equal(what string, got, want any) {
	if got != want {
		r.Fatalf("%s: %s is %.300s, want %.300s", r.title(), what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func millis(d time.Duration) float64 { return float64(d) / float64(ms) }

func timed(f func()) float64 {
	start := time.Now()
	f()
	return millis(time.Since(start))
}

// ours enters sshmcp under a name.
func (r *row) ours(name string, sample func() float64) {
	r.contenders = append(r.contenders, &contender{name: name, sample: sample, ours: true})
}

// peer enters another program.
func (r *row) peer(name string, sample func() float64) {
	r.contenders = append(r.contenders, &contender{name: name, sample: sample})
}

// warm runs each contender once, and keeps no result.
func (r *row) warm() {
	for _, c := range r.contenders {
		c.sample()
	}
}

// race gives each contender so many turns. The order reverses every round, so
// that none always runs in the wake of the same other. A peer that takes over
// five seconds is bound by the link, not by chance, and gets one turn.
func (r *row) race(rounds int) {
	if r.bench.quick {
		rounds = 1
	}
	order := slices.Clone(r.contenders)
	for range rounds {
		for _, c := range order {
			if !c.ours && len(c.samples) > 0 && c.samples[0] > 5000 {
				continue
			}
			time.Sleep(10 * ms)
			for range max(1, r.burst) {
				c.samples = append(c.samples, c.sample())
			}
		}
		slices.Reverse(order)
	}
}

// raceWarm races short calls, more often where they are shorter.
func (r *row) raceWarm(roundsOnLoopback int) {
	r.warm()
	r.race(max(3, int(float64(roundsOnLoopback)/(1+millis(r.roundTrip)/40))))
}

// record reports one figure, for work that has no contender.
func (r *row) record(value float64, unit string) {
	r.unit = unit
	r.ours(stdio, func() float64 { return value })
	r.race(1)
}

func (c *contender) percentile(p float64) float64 {
	sorted := slices.Sorted(slices.Values(c.samples))
	return sorted[int(math.Ceil(p*float64(len(sorted))))-1]
}

func (c *contender) median() float64 { return c.percentile(0.5) }

func (r *row) find(name string) *contender {
	if i := slices.IndexFunc(r.contenders, func(c *contender) bool { return c.name == name }); i >= 0 {
		return r.contenders[i]
	}
	return nil
}

func (r *row) median(name string) float64 { return r.find(name).median() }

// lead is how many times better than the best peer we are, or 0 with no peer.
func (r *row) lead() float64 {
	var peers []float64
	for _, c := range r.contenders {
		if !c.ours {
			peers = append(peers, c.median())
		}
	}
	if len(peers) == 0 {
		return 0
	}
	return slices.Min(peers) / r.median(stdio)
}

func (r *row) want(met bool, format string, args ...any) {
	r.targets = append(r.targets, fmt.Sprintf(format, args...))
	r.missed = r.missed || !met
}

func (r *row) wantLead(times float64, peer string) {
	r.want(r.median(peer) >= times*r.median(stdio), "%g× ahead of %s", times, peer)
}

// wantLevel allows a tenth, which is about what two runs of one program differ by.
func (r *row) wantLevel(peer string) {
	r.want(r.median(stdio) <= 1.1*r.median(peer), "within 10%% of %s", peer)
}

func (r *row) wantAtMost(times float64, other string) {
	r.want(r.median(stdio) <= times*r.median(other), "at most %g× %s", times, other)
}

func (r *row) wantUnder(limit float64) {
	r.want(r.median(stdio) <= limit, "at most %g %s", limit, r.unit)
}
