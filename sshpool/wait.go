package sshpool

import (
	"context"
	"regexp"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/output"
)

// settleLimit bounds a wait for something that takes a few round trips.
const settleLimit = 2 * time.Second

// Until says what ends a wait, besides the job's end.
type Until struct {
	Pattern *regexp.Regexp // output that was not yet shown matches
	Lost    bool           // the host cannot be reached
	Task    bool           // it is recorded on its host, or cannot be
	Prompt  bool           // its terminal seems to wait for input
	Settled bool           // its terminal has fallen quiet
}

// Watch says that somebody follows the job. Only then is a lost connection
// dialled again, and a task's output fetched without a limit.
func (j *Job) Watch() (stop func()) {
	j.update(func() { j.watchers, j.calls, j.unwatched = j.watchers+1, j.calls+1, 0 })
	return sync.OnceFunc(func() { j.update(func() { j.watchers-- }) })
}

// await waits for a condition, which it tests with the job's mutex held.
func (j *Job) await(ctx context.Context, condition func() bool) bool {
	for {
		changed := j.next()
		j.mu.Lock()
		met := condition()
		j.mu.Unlock()
		if met {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// Wait returns when the job ends, ctx does, or until is met. If that is by its
// Pattern, it returns the line that matched.
func (j *Job) Wait(ctx context.Context, until Until) (line string, matched bool) {
	defer j.Watch()()
	began := time.Now()
	var searches [2]output.Search
	for stream := range searches {
		searches[stream] = output.NewSearch(until.Pattern, j.Logs[stream], j.shownTo(stream))
	}
	var recorded <-chan struct{}
	if until.Task {
		recorded = j.recorded
	}
	for {
		changed := j.next()
		status := j.Status()
		for stream := 0; until.Pattern != nil && stream < len(searches); stream++ {
			if line, matched = j.search(ctx, stream, &searches[stream]); matched {
				return line, true
			}
		}
		if status.Final() || until.Lost && status.State == Lost {
			return "", false
		}
		var quiet <-chan time.Time
		if delay, ok := j.quietIn(until, began); ok {
			if delay <= 0 {
				return "", false
			}
			quiet = time.After(delay)
		}
		select {
		case <-changed:
		case <-quiet:
		case <-recorded:
			return "", false
		case <-ctx.Done():
			return "", false
		}
	}
}

func (j *Job) search(ctx context.Context, stream int, search *output.Search) (line string, matched bool) {
	size := j.Logs[stream].Size()
	// What cannot be fetched now is searched by the next poll.
	_ = j.Scan(ctx, stream, search.From, size, func(piece output.Piece) bool {
		line, matched = search.Add(piece)
		return !matched
	})
	search.From = max(search.From, size)
	return line, matched
}

// AwaitStart reports whether the job leaves its queue within limit, or within a few round trips if that is longer.
func (j *Job) AwaitStart(ctx context.Context, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, max(limit, settleLimit))
	defer cancel()
	return j.await(ctx, func() bool { return j.status.State != Queued })
}

// Detach makes a command a task on its host, now or when it starts. It waits
// for that until ctx ends, unless the command is behind others in a queue.
func (j *Job) Detach(ctx context.Context) {
	j.detach()
	j.await(ctx, func() bool { return j.status.State != Queued || !j.hasTurn })
	if j.Status().State == Running {
		select {
		case <-j.recorded:
		case <-j.leaving:
		case <-ctx.Done():
		}
	}
}

// foundEnded reports whether the task was over when its record was read.
func (j *Job) foundEnded() bool {
	task := j.record()
	return task != nil && ending(*task) != ""
}

// CatchUp waits briefly until what the host has of a task's output is here.
// It has more patience with a task that is known to have ended, which would pass for running.
func (j *Job) CatchUp(ctx context.Context) {
	defer j.Watch()()
	limit := settleLimit
	if j.foundEnded() {
		limit += slowWords + lastWords
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	j.update(func() { j.behind = j.behind || j.status.State == Lost && !j.status.Final() })
	j.await(ctx, func() bool { return !j.behind })
}
