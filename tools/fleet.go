package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/output"
)

const (
	defaultParallel = 32
	// leastShown is the least output that is worth showing of a result.
	leastShown = 120
)

// result is an outcome that one or more hosts share.
type result struct {
	names  []string
	label  string // what the count at the top calls it
	rank   int    // failures come first
	job    *sshpool.Job
	status sshpool.Status
	notes  []string
	size   int // of its whole text
}

// execFleet runs a command on each member, and shows each distinct result once.
func (c *call) execFleet(ctx context.Context, a *execArguments, exec sshpool.Exec, w wait) (reply, error) {
	parallel := defaultParallel
	if a.MaxParallel != nil {
		parallel = min(*a.MaxParallel, maxFleet)
	}
	exec.Fleet = sshpool.NewFleet(parallel, a.MaxParallel != nil, a.StopOnError)
	results := make([]*result, len(c.members))
	var jobs []*sshpool.Job
	var waiting sync.WaitGroup
	for i, m := range c.members {
		r := &result{names: []string{m.name}, status: sshpool.Status{State: sshpool.Failed, Err: m.err}}
		if results[i] = r; m.err != nil {
			exec.Fleet.Fail()
			continue
		}
		r.job = c.pool.Exec(sshpool.Target{Remote: m.remote}, exec)
		jobs = append(jobs, r.job)
		waiting.Go(func() {
			patient, stop := c.unlessAsked(ctx, m.remote)
			defer stop()
			r.notes = append(c.stay(patient, r.job, w), m.remote.News()...)
		})
	}
	exec.Fleet.Seal()
	stop := c.reportProgress(jobs...)
	waiting.Wait()
	stop()

	distinct := c.group(results)
	answer := reply{isError: !slices.ContainsFunc(distinct, func(r *result) bool { return r.status.State != sshpool.Failed }), pending: true}
	answer.text = c.showFleet(distinct)
	for _, r := range results {
		if r.job != nil {
			r.job.Release(!r.status.Final())
		}
	}
	return answer, nil
}

// group merges equal results, and puts failures and rare results first.
func (c *call) group(results []*result) (distinct []*result) {
	byKey := map[string]*result{}
	for i, r := range results {
		key := ""
		if r.job != nil {
			r.status, r.notes = r.job.Status(), append(r.notes, r.job.Notes()...)
			text := r.job.Peek(c.options.MaxOutput)
			r.size, key = len(body(text)), headline(r.job, r.status, false)+strings.Join(r.notes, ";")+body(text)
			if text.Cut {
				key += r.job.Digest()
			}
			c.members[i].result = headline(r.job, r.status, false)
		}
		r.label, r.rank = r.status.String(), 0
		switch {
		case errors.Is(r.status.Err, sshpool.ErrSkipped):
			r.label, r.rank = "skipped", 1
		case r.status.State == sshpool.Failed:
			r.label, key = "failed", strings.ReplaceAll(r.status.Err.Error(), r.names[0]+":", "")
		case r.status.OK():
			r.rank = 3
		case r.status.State <= sshpool.Running:
			r.rank = 2
		}
		if same := byKey[r.label+key]; same != nil {
			same.names = append(same.names, r.names...)
		} else {
			byKey[r.label+key], distinct = r, append(distinct, r)
		}
	}
	slices.SortStableFunc(distinct, func(a, b *result) int { return cmp.Or(a.rank-b.rank, len(a.names)-len(b.names)) })
	return distinct
}

func countOutcomes(distinct []*result) string {
	var labels []string
	counts, total := map[string]int{}, 0
	for _, r := range distinct {
		if counts[r.label] == 0 {
			labels = append(labels, r.label)
		}
		counts[r.label] += len(r.names)
		total += len(r.names)
	}
	for i, label := range labels {
		labels[i] = fmt.Sprint(counts[label], " ", label)
	}
	line := fmt.Sprintf("%d %s: %s", total, plural(total, "host"), strings.Join(labels, ", "))
	if counts["running"]+counts["queued"]+counts["lost"] > 0 {
		line += " (poll each task with ssh_poll_task, do not run them again)"
	}
	return line
}

// showFleet shares the output limit among the results. What a short one does
// not need goes to the long ones.
func (c *call) showFleet(distinct []*result) string {
	var text strings.Builder
	text.WriteString(countOutcomes(distinct) + "\n")
	room, sizes := c.options.MaxOutput, []int{}
	for _, r := range distinct {
		room -= len(strings.Join(r.names, ", ")) + len("== : exit 0\n")
		sizes = append(sizes, r.size)
	}
	slices.Sort(sizes)
	share := c.options.MaxOutput
	for i, size := range sizes {
		if size*(len(sizes)-i) > room {
			// A cut result also needs its task's ID, and the line that says what is left out.
			share = max(room/(len(sizes)-i)-100, leastShown)
			break
		}
		room -= size
	}
	for i, r := range distinct {
		if text.Len() > c.options.MaxOutput {
			for _, unshown := range distinct[i:] {
				if unshown.job != nil {
					unshown.job.Release(true)
				}
			}
			fmt.Fprintf(&text, "[… %d more distinct results do not fit. Each is a task: ssh_list_sessions lists them, and ssh_poll_task shows one …]\n", len(distinct)-i)
			break
		}
		fmt.Fprintf(&text, "== %s: %s", strings.Join(r.names, ", "), r.show(share))
	}
	return text.String()
}

func (r *result) show(budget int) string {
	if r.status.State == sshpool.Failed {
		return fmt.Sprintf("%s (%s)\n", r.label, strings.Join(strings.Fields(strings.TrimPrefix(r.status.Err.Error(), r.names[0]+":")), " "))
	}
	text := r.job.Show(budget)
	if text.Cut {
		r.job.Release(true)
	}
	line := headline(r.job, r.status, text.Cut)
	if r.status.Final() || r.status.State == sshpool.Lost {
		r.notes = append(r.notes, advice(r.job, r.status)...)
	}
	if len(r.notes) > 0 {
		line += " (" + strings.Join(r.notes, "; ") + ")"
	}
	// Output must not pass for another host's result.
	shown := strings.ReplaceAll("\n"+output.Line(body(text)), "\n== ", "\n == ")
	return line + shown
}

func plural(count int, noun string) string {
	if count == 1 {
		return noun
	}
	return noun + "s"
}
