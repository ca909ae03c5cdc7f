package tools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/tools/audit"
)

const defaultParallel = 32

// member is one host of a fleet.
type member struct {
	name    string
	remote  *sshpool.Remote // nil until it is resolved
	err     error           // why it cannot be used
	outcome string          // for the audit log
}

// resolveMembers sends the place of each member as soon as it is resolved, so
// that none waits for another's "ssh -G".
func (c *call) resolveMembers(ctx context.Context) <-chan int {
	resolved := make(chan int)
	for place := range c.members {
		go func() {
			m := &c.members[place]
			m.remote, m.err = c.remote(ctx, m.name)
			resolved <- place
		}()
	}
	return resolved
}

// execFleet runs a command on each member, and shows each distinct result once.
func (c *call) execFleet(ctx context.Context, a *execArguments, exec sshpool.Exec, w wait) (reply, error) {
	parallel := defaultParallel
	if a.MaxParallel != nil {
		parallel = min(*a.MaxParallel, maxFleet)
	}
	exec.Fleet = sshpool.NewFleet(len(c.members), parallel, a.MaxParallel != nil, a.StopOnError)
	results := make([]*result, len(c.members))
	var waiting sync.WaitGroup
	var finished atomic.Int32
	stop := c.reportProgress(func() string { return fmt.Sprintf("%d of %d hosts have finished", finished.Load(), len(results)) })
	deadline, resolved := time.Now().Add(w.limit), c.resolveMembers(ctx)
	for range c.members {
		exec.Place = <-resolved
		m := c.members[exec.Place]
		c.recordOn(audit.Start, "", m)
		r := &result{names: []string{m.name}, status: sshpool.Status{State: sshpool.Failed, Err: cmp.Or(m.err, c.client.Err())}}
		if results[exec.Place] = r; r.status.Err != nil {
			exec.Fleet.Fail(exec.Place)
			finished.Add(1)
			continue
		}
		r.job = c.pool.Exec(sshpool.Target{Remote: m.remote}, exec)
		own := wait{limit: time.Until(deadline), until: w.until}
		if w.until.Task && exec.Fleet.Queues(exec.Place) {
			own.limit = 0
		}
		waiting.Go(func() {
			patient, stop := c.unlessAsked(ctx, m.remote, a.Sudo)
			defer stop()
			if r.notes = append(c.stay(patient, r.job, own), m.remote.News()...); r.job.Status().Final() {
				finished.Add(1)
			}
		})
	}
	waiting.Wait()
	stop()
	// A cancel also concerns the hosts whose own wait was over by then.
	for _, r := range results {
		if r.job != nil && !r.job.Status().Final() {
			waiting.Go(func() { c.stopIfCancelled(r.job) })
		}
	}
	waiting.Wait()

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
			r.job.Release(showsID(r.status))
		}
	}
	return answer, nil
}
