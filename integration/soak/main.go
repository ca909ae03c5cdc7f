// Command soak runs mixed operations against real servers while faults strike,
// and checks every reply against its own record. Run it by scripts/soak.sh.
//
// The seed fixes which operations and faults there are, and their order. How
// they overlap depends on timing.
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

const (
	workers = 6
	// maxWait is the server's --max-wait. A call may take slack longer, because the machine is busy.
	maxWait, slack = 10 * time.Second, 2 * time.Second
	timeLimit      = time.Hour
	maxProblems    = 10
)

// A site is a server, and the link to it.
type site struct {
	*testbed.Server
	link *testbed.Relay
}

type soak struct {
	t     testbed.TB
	sites []*site
	local string
	kinds []string // of fault
	deck  []string // those still to be dealt

	replacing sync.Mutex // guards the change from one process to the next

	mu       sync.Mutex // guards the rest
	client   *testbed.Client
	struck   map[string]int // faults so far, by kind
	active   map[string]int // those whose effect may last
	outcomes map[string]int
	commands []*command
	problems []string
}

func main() {
	seed := flag.Uint64("seed", 1, "the seed")
	operations := flag.Int("operations", 10_000, "how many operations to run")
	faults := flag.Int("faults", 200, "how many faults strike meanwhile")
	chosen := kinds
	flag.Func("only", "a regexp that picks from these faults: "+strings.Join(kinds, ", "), func(text string) error {
		pattern, err := regexp.Compile(text)
		if err != nil {
			return err
		}
		if chosen = slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return !pattern.MatchString(kind) }); len(chosen) == 0 {
			return errors.New("it picks none")
		}
		return nil
	})
	flag.Parse()
	passed := testbed.Run(func(t testbed.TB) { newSoak(t, chosen).run(*seed, *operations, *faults) })
	if testbed.RemoveBinary(); !passed {
		os.Exit(1)
	}
}

func newSoak(t testbed.TB, kinds []string) *soak {
	s := &soak{t: t, kinds: kinds, local: testbed.TempDir(t), struck: map[string]int{}, active: map[string]int{}, outcomes: map[string]int{}}
	config := testbed.Config{Unrecorded: true, Flags: []string{"--max-wait", maxWait.String()}}
	for i, dropbear := range []bool{false, true} {
		// The ledger lies outside the home, which fills.
		server := testbed.Start(t, testbed.Options{Dropbear: dropbear, Disks: map[string]int{"~": 128 << 20, "/srv/ledger": 16 << 20}})
		link := testbed.NewRelay(t, server.As(fmt.Sprint("host", i)), 2*time.Millisecond)
		s.sites, config.Hosts = append(s.sites, &site{server, link}), append(config.Hosts, link.Host)
	}
	s.client = testbed.Launch(t, config)
	return s
}

func (s *soak) run(seed uint64, operations, faults int) {
	began, random := time.Now(), rand.New(rand.NewPCG(seed, 0))
	before := s.footprint()
	queue := make(chan int)
	var working, striking sync.WaitGroup
	for i := range workers {
		w := newWorker(s, i)
		working.Go(func() {
			for number := range queue {
				w.operate(number, rand.New(rand.NewPCG(seed, uint64(number))))
			}
		})
	}
	moments := random.Perm(operations)[:min(faults, operations)]
	done := 0
	for ; done < operations && time.Since(began) < timeLimit && len(s.found()) < maxProblems; done++ {
		queue <- done + 1
		if slices.Contains(moments, done) {
			// The last process must live long enough to show a leak.
			strike := s.pickFault(random, done < operations*2/3)
			striking.Wait()
			striking.Go(strike)
		}
	}
	close(queue)
	striking.Wait()
	working.Wait()

	after := s.footprint()
	if len(after.goroutines) > len(before.goroutines) || after.descriptors > before.descriptors {
		s.problem("sshmcp began with %+v and ended with %+v", before, after)
	}
	s.checkLedgers()
	fmt.Printf("%d operations in %s, seed %d\nfaults: %s\noutcomes: %s\ngoroutines: %d, then %d; descriptors: %d, then %d\n",
		done, time.Since(began).Round(time.Second), seed, counts(s.struck), counts(s.outcomes),
		len(before.goroutines), len(after.goroutines), before.descriptors, after.descriptors)
	if problems := s.found(); len(problems) > 0 || done < operations {
		s.t.Fatalf("%d problems:\n%s", len(problems), strings.Join(problems, "\n"))
	}
	fmt.Println("Every check held.")
}

func counts(byName map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		parts = append(parts, fmt.Sprint(byName[name], " ", name))
	}
	return strings.Join(parts, ", ")
}

func (s *soak) problem(format string, values ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.problems = append(s.problems, fmt.Sprintf("%.1200s", fmt.Sprintf(format, values...)))
}

func (s *soak) found() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.problems)
}

func (s *soak) count(outcome string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcomes[outcome]++
}

func (s *soak) current() *testbed.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.client
}

// call reports false if there was no reply, which only a kill may cause.
func (s *soak) call(c *testbed.Client, tool string, args testbed.Args) (testbed.Reply, bool) {
	pending := c.Start(tool, args)
	late := time.AfterFunc(maxWait+slack, func() {
		s.problem("%s %.200v outlasted its wait", tool, args)
		s.replace(c)
	})
	reply, err := pending.Result()
	late.Stop()
	if err != nil && (s.current() == c || !errors.Is(err, testbed.ErrExited)) {
		s.problem("%s got no result, and no kill explains it: %v", tool, err)
		s.replace(c)
	}
	return reply, err == nil
}
