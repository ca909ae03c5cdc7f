package tools

import (
	"context"
	"slices"
	"sync"

	"github.com/sshmcp/sshmcp/sshpool"
)

const defaultParallel = 32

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

	for i, r := range results {
		c.members[i].outcome = label(r.status)
		if r.job != nil {
			r.status, r.notes = r.job.Status(), append(r.notes, r.job.Notes()...)
			c.members[i].outcome = headline(r.job, r.status, false)
		}
	}
	distinct := group(results, c.options.MaxOutput)
	answer := reply{isError: !slices.ContainsFunc(distinct, func(r *result) bool { return r.status.State != sshpool.Failed }), pending: true}
	answer.text = showFleet(distinct, c.options.MaxOutput)
	for _, r := range results {
		if r.job != nil {
			r.job.Release(!r.status.Final())
		}
	}
	return answer, nil
}
