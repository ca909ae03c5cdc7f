package main

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

const (
	cut         = "cut links"
	frozen      = "frozen links"
	restarted   = "sshd restarts"
	shellKilled = "shells killed"
	selfKilled  = "kills of sshmcp"
	diskFull    = "full disks"
	cancelled   = "cancelled calls"
)

var kinds = []string{cut, frozen, restarted, shellKilled, diskFull, cancelled, selfKilled}

// deal takes the next kind from a shuffled deck, so that even a short run meets every kind.
func (s *soak) deal(random *rand.Rand) (kind string) {
	if len(s.deck) == 0 {
		s.deck = slices.Clone(s.kinds)
		random.Shuffle(len(s.deck), func(i, j int) { s.deck[i], s.deck[j] = s.deck[j], s.deck[i] })
	}
	kind, s.deck = s.deck[0], s.deck[1:]
	return kind
}

// pickFault draws the next fault, and returns the function that makes it strike.
func (s *soak) pickFault(random *rand.Rand, mayKill bool) func() {
	kind := s.deal(random)
	for kind == selfKilled && !mayKill && len(s.kinds) > 1 {
		kind = s.deal(random)
	}
	site, draw := s.sites[random.IntN(len(s.sites))], random.IntN(1<<30)
	return func() {
		s.mark(kind, 1)
		// Work that starts a moment later may be the first to meet the damage.
		defer func() { time.AfterFunc(time.Second, func() { s.mark(kind, -1) }) }()
		switch kind {
		case cut:
			site.link.Cut()
		case frozen:
			// Some links thaw in time, and some after sshmcp has given them up.
			site.link.Freeze()
			time.Sleep(time.Duration(draw%6000) * time.Millisecond)
			site.link.Thaw()
		case restarted:
			site.Restart()
		case shellKilled:
			shells := slices.DeleteFunc(site.Processes(""), func(p testbed.Process) bool {
				return !strings.HasSuffix(p.Command, " sshmcp") && !strings.Contains(p.Command, "_sm_request")
			})
			if len(shells) > 0 {
				site.Kill(shells[draw%len(shells)])
			}
		case diskFull:
			site.Sh("cat /dev/zero >fill 2>/dev/null; sleep 0.5; rm fill")
		case cancelled:
			s.cancelACall(site, time.Duration(draw%100)*time.Millisecond)
		case selfKilled:
			s.replace(s.current())
		}
	}
}

// replace kills a process once its successor is up. So one that dies while it
// is still the current one was not killed by the soak.
func (s *soak) replace(old *testbed.Client) {
	s.replacing.Lock()
	defer s.replacing.Unlock()
	if s.current() != old {
		return
	}
	next := old.Another()
	s.mu.Lock()
	s.client = next
	s.mu.Unlock()
	old.Kill()
	if code := old.Wait(); code != -1 {
		s.problem("sshmcp exited by itself, with code %d: %s", code, old.Stderr())
	}
}

func (s *soak) mark(kind string, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active[kind] += change
	s.struck[kind] += max(change, 0)
}

// since returns a function that tells whether one of some faults has had effect from now on.
func (s *soak) since() func(kinds ...string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	over := map[string]int{}
	for kind, count := range s.struck {
		over[kind] = count - s.active[kind]
	}
	return func(kinds ...string) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return slices.ContainsFunc(kinds, func(kind string) bool { return s.struck[kind] > over[kind] })
	}
}

// cancelACall leaves a process behind, for the last check to find, if the cancel fails.
func (s *soak) cancelACall(site *site, after time.Duration) {
	call := s.current().StartExec("sleep 3000 & wait", testbed.Args{"host": site.link.Alias})
	time.Sleep(after)
	call.Cancel()
	time.Sleep(300 * time.Millisecond)
	for limit := time.Now().Add(20 * time.Second); len(site.Processes("sleep 3000")) > 0 && time.Now().Before(limit); {
		time.Sleep(100 * time.Millisecond)
	}
}
