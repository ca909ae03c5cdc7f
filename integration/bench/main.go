// Command bench measures sshmcp beside its peers. Run it by scripts/bench.sh.
//
// Each row starts its own sshd, relay and clients. Its contenders take turns, so
// that a busy moment hits them alike, and every result is checked outside the
// timed part. A row that fails makes the exit status 1; a missed target does not.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

const (
	ms = time.Millisecond
	// local is the round trip of a row that needs no delay.
	local = 0 * ms
	// far is the round trip at which most targets are set.
	far = 50 * ms

	mb  = 1_000_000
	mib = 1 << 20
)

var roundTrips = []time.Duration{local, 10 * ms, far, 150 * ms}

type bench struct {
	only  *regexp.Regexp
	quick bool
	list  bool
	http  bool
	peers string
	rows  []*row
}

func main() {
	b := &bench{only: regexp.MustCompile("")}
	flag.Func("run", "measure only the rows whose \"NAME, N ms\" matches this `regexp`", func(s string) (err error) {
		b.only, err = regexp.Compile(s)
		return err
	})
	flag.BoolVar(&b.quick, "quick", false, "few runs on small inputs, to see that the rows work; targets are not judged")
	flag.BoolVar(&b.http, "http", true, "time the tools over HTTP too")
	flag.BoolVar(&b.list, "list", false, "name the rows, and measure nothing")
	flag.StringVar(&b.peers, "peers", "", "the `directory` in which npm installed the other servers")
	chart := flag.String("svg", "", "also draw a chart in this `file`")
	flag.Parse()
	if err := b.run(*chart); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(chart string) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected %q; pick rows with -run", flag.Arg(0))
	}
	defer testbed.RemoveBinary()
	start := time.Now()
	for _, group := range []func(*bench){commandRows, taskRows, toolRows, transferRows, dashboardRows, footprintRows, scaleRows} {
		group(b)
	}
	if len(b.rows) == 0 {
		return fmt.Errorf("no row matches %q; -list names them", b.only)
	}
	if b.list {
		return nil
	}
	failed := printSummary(b.rows, time.Since(start))
	if chart != "" {
		if err := os.WriteFile(chart, drawChart(b.rows), 0o644); err != nil {
			return err
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of the rows failed", failed)
	}
	return nil
}

// row measures one row, if it was picked, and prints it.
func (b *bench) row(name string, roundTrip time.Duration, measure func(*row)) {
	r := &row{bench: b, name: name, roundTrip: roundTrip, unit: "ms"}
	if !b.only.MatchString(r.title()) {
		return
	}
	b.rows = append(b.rows, r)
	if b.list {
		fmt.Println(r.title())
		return
	}
	if len(b.rows) == 1 {
		printHeader(b.quick)
	}
	r.failed = !testbed.Run(func(t testbed.TB) {
		r.TB = t
		measure(r)
		r.finished = true
	})
	printRow(r)
}
