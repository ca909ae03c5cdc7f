package tools

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/output"
)

// leastShown is the least output that is worth showing of a result.
const leastShown = 120

// result is an outcome that one or more hosts share.
type result struct {
	names  []string
	job    *sshpool.Job
	status sshpool.Status
	notes  []string
	size   int // of its whole text
}

// group merges equal results, and puts failures and rare results first.
func group(results []*result, budget int) (distinct []*result) {
	byKey := map[string]*result{}
	for _, r := range results {
		key := r.examine(budget)
		if same := byKey[key]; same != nil {
			same.names = append(same.names, r.names...)
		} else {
			byKey[key], distinct = r, append(distinct, r)
		}
	}
	slices.SortStableFunc(distinct, func(a, b *result) int { return cmp.Or(a.rank()-b.rank(), len(a.names)-len(b.names)) })
	return distinct
}

// examine sets the result's size, and returns a key that only equal results share.
func (r *result) examine(budget int) (key string) {
	if r.status.State == sshpool.Failed {
		return label(r.status) + strings.ReplaceAll(r.status.Err.Error(), r.names[0]+":", "")
	}
	text := r.job.Peek(budget)
	r.size, key = len(body(text)), statusLine(headline(r.job, r.status, false), r.notes)+"\n"+body(text)
	if text.Cut {
		key += r.job.Digest()
	}
	return key
}

func (r *result) rank() int {
	switch {
	case r.status.OK():
		return 3
	case r.status.State <= sshpool.Running:
		return 2
	case skipped(r.status):
		return 1
	}
	return 0
}

func countOutcomes(distinct []*result) string {
	var outcomes []string
	counts, total := map[string]int{}, 0
	for _, r := range distinct {
		outcome := label(r.status)
		if counts[outcome] == 0 {
			outcomes = append(outcomes, outcome)
		}
		counts[outcome] += len(r.names)
		total += len(r.names)
	}
	for i, outcome := range outcomes {
		outcomes[i] = fmt.Sprint(counts[outcome], " ", outcome)
	}
	line := fmt.Sprintf("%d %s: %s", total, plural(total, "host"), strings.Join(outcomes, ", "))
	if counts["running"]+counts["queued"]+counts["lost"] > 0 {
		line += " (poll each task with ssh_poll_task, do not run them again"
		if counts["running"] > 0 && counts["queued"] > 0 {
			line += "; to stop them all, cancel the queued ones first, or they start"
		}
		line += ")"
	}
	return line
}

// fairShare divides a budget among the results. What a short one does not need goes to the long ones.
func fairShare(distinct []*result, budget int) int {
	room, sizes := budget, []int{}
	for _, r := range distinct {
		room -= len(strings.Join(r.names, ", ")) + len("== : exit 0\n")
		sizes = append(sizes, r.size)
	}
	slices.Sort(sizes)
	for i, size := range sizes {
		if size*(len(sizes)-i) > room {
			// A cut result also needs its task's ID, and the line that says what is left out.
			return max(room/(len(sizes)-i)-100, leastShown)
		}
		room -= size
	}
	return budget
}

func showFleet(distinct []*result, budget int) string {
	var text strings.Builder
	text.WriteString(countOutcomes(distinct) + "\n")
	share := fairShare(distinct, budget)
	for i, r := range distinct {
		if text.Len() > budget {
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
		return fmt.Sprintf("%s (%s)\n", label(r.status), flatten(strings.TrimPrefix(r.status.Err.Error(), r.names[0]+":")))
	}
	text := r.job.Show(budget)
	if text.Cut {
		r.job.Release(true)
	}
	if r.status.Final() || r.status.State == sshpool.Lost {
		r.notes = append(r.notes, advice(r.job, r.status)...)
	}
	// Output must not pass for another host's result.
	shown := strings.ReplaceAll("\n"+output.Line(body(text)), "\n== ", "\n == ")
	return statusLine(headline(r.job, r.status, text.Cut), r.notes) + shown
}
