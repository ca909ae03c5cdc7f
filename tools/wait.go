package tools

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sshmcp/sshmcp/sshpool"
)

const (
	defaultWait = 30 * time.Second
	// handOver is how long past its wait a call may take to make its command a task.
	handOver    = 1200 * time.Millisecond
	cancelLimit = 30 * time.Second
)

// wait is how long a call stays with a job, and what it stops for.
type wait struct {
	limit time.Duration
	until sshpool.Until
}

// newWait reads timeout_seconds and wait_for.
func (c *call) newWait(seconds *float64, waitFor string) (w wait, err error) {
	if w.limit = defaultWait; seconds != nil {
		if *seconds < 0 {
			return w, fmt.Errorf("timeout_seconds cannot be negative. It is how long the call waits, at most %s", c.options.MaxWait)
		}
		w.limit = time.Duration(min(*seconds, c.options.MaxWait.Seconds()) * float64(time.Second))
	}
	w.until.Pattern, err = compile("wait_for", waitFor)
	return w, err
}

// on waits for a job, and returns what the reply should say of wait_for.
func (w wait) on(ctx context.Context, job *sshpool.Job) (notes []string) {
	ctx, cancel := context.WithTimeout(ctx, w.limit)
	defer cancel()
	switch line, matched := job.Wait(ctx, w.until); {
	case matched:
		return []string{fmt.Sprintf("wait_for matched: %q", line)}
	case w.until.Pattern != nil:
		return []string{"wait_for did not match"}
	}
	return nil
}

// stay is a job's first wait. If the client cancels, the job is stopped; if the
// wait is over first, the job becomes a task.
func (c *call) stay(ctx context.Context, job *sshpool.Job, w wait) (notes []string) {
	w.until.Lost = true
	notes = w.on(ctx, job)
	patience := min(handOver, c.timeLeft())
	if errors.Is(context.Cause(ctx), errAsking) {
		patience = 0
	}
	grace, cancel := context.WithTimeout(c.client, patience)
	defer cancel()
	if c.client.Err() == nil {
		job.Detach(grace)
	}
	c.stopIfCancelled(job)
	return notes
}

func (c *call) stopIfCancelled(job *sshpool.Job) {
	if c.client.Err() == nil {
		return
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(c.client), cancelLimit)
	defer cancel()
	// Nobody is left to tell, so whatever goes on is listed as a task.
	if job.Cancel(stopping, false) != nil || job.Status().Survivors != nil {
		job.Release(true)
		job.Detach(c.client)
	}
}

// attend is the rest of a call that has started a job: the wait and the reply.
func (c *call) attend(ctx context.Context, job *sshpool.Job, w wait) (reply, error) {
	stop := c.reportProgress(progressOf(job))
	notes := c.stay(ctx, job, w)
	stop()
	status := job.Status()
	text := job.Show(c.options.MaxOutput)
	named := text.Cut || w.until.Task && status.State != sshpool.Failed || job.Durable()
	defer job.Release(named || showsID(status))
	return describe(job, status, text, named, notes)
}
