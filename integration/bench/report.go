package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"
)

func printHeader(quick bool) {
	if quick {
		fmt.Print("A quick run: one turn each, and large inputs are a twentieth of their stated size.\n\n")
	}
	fmt.Println("| Work | Round trip | Median | 95th percentile | Over HTTP | Beside | Lead on best peer | Target | Met |")
	fmt.Println("|---|--:|--:|--:|--:|---|--:|---|---|")
}

func (r *row) format(value float64) string {
	if r.unit == "ms" && value >= 1000 {
		return fmt.Sprintf("%.2f s", value/1000)
	}
	if value >= 100 {
		return fmt.Sprintf("%.0f %s", value, r.unit)
	}
	return fmt.Sprintf("%.1f %s", value, r.unit)
}

func (r *row) verdict() string {
	switch {
	case r.failed:
		return "**failed**"
	case !r.finished:
		return "skipped"
	case len(r.targets) == 0 || r.bench.quick:
		return ""
	case r.missed:
		return "**no**"
	}
	return "yes"
}

func printRow(r *row) {
	var median, high, http, lead string
	var beside []string
	if r.finished {
		for _, c := range r.contenders {
			switch c.name {
			case stdio:
				median = r.format(c.median())
				if len(c.samples) > 1 {
					high = r.format(c.percentile(0.95))
				}
			case overHTTP:
				http = r.format(c.median())
			default:
				beside = append(beside, c.name+" "+r.format(c.median()))
			}
		}
		if r.lead() > 0 {
			lead = fmt.Sprintf("%.2f×", r.lead())
		}
	}
	fmt.Printf("| %s | %d ms | %s | %s | %s | %s | %s | %s | %s |\n", r.name, r.roundTrip.Milliseconds(),
		median, high, http, strings.Join(beside, ", "), lead, strings.Join(r.targets, "; "), r.verdict())
}

func printSummary(rows []*row, took time.Duration) (failed int) {
	count := map[string]int{}
	for _, r := range rows {
		count[r.verdict()]++
	}
	fmt.Printf("\n%d rows in %v, on %s/%s with %d cores: %d met their targets, %d missed, %d failed, %d were skipped.\n",
		len(rows), took.Round(time.Second), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(),
		count["yes"], count["**no**"], count["**failed**"], count["skipped"])
	return count["**failed**"]
}

// drawChart draws each row's lead on its best peer as a bar on a log scale.
func drawChart(rows []*row) []byte {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return !r.finished || r.lead() == 0 })
	const width, labels, perDoubling, top, step = 900, 380, 56, 64, 20
	x := func(lead float64) float64 { return labels + perDoubling*(2+min(6, max(-2, math.Log2(lead)))) }
	height := top + step*len(rows) + 12

	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-size="15" font-weight="bold">sshmcp's lead on the best peer (ratio of medians, log scale)</text>
`, width, height)
	for lead := 0.25; lead <= 64; lead *= 2 {
		fmt.Fprintf(&svg, `<path d="M%.0f %dV%d" stroke="#d8dee4"/><text x="%[1]f" y="%[4]d" text-anchor="middle">%[5]g×</text>`+"\n",
			x(lead), top-6, height-8, top-12, lead)
	}
	for i, r := range rows {
		y, colour := top+step*i, "#1a7f37"
		if r.lead() < 1 {
			colour = "#cf222e"
		}
		from, to := min(x(1), x(r.lead())), max(x(1), x(r.lead()))
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labels-10, y+11, html.EscapeString(r.title()))
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/>`, from, y, max(1, to-from), colour)
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%.2f×</text>`+"\n", to+5, y+11, r.lead())
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
