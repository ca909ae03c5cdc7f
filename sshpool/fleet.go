package sshpool

import (
	"context"
	"errors"
	"sync/atomic"
)

// ErrSkipped is the failure of a fleet's job that was not started, as another had failed.
var ErrSkipped = errors.New("not started, as another host failed and stop_on_error is set")

// Fleet bounds how many of one call's commands run at once. It outlives the
// call, so hosts that had no turn yet keep to the same rules.
type Fleet struct {
	slots       chan struct{}
	ordered     bool
	stopOnError bool
	failed      atomic.Bool
	allIn       chan struct{} // closed when every job has had its turn
	last        chan struct{} // closed when the job that joined last has had its turn
}

// NewFleet returns a Fleet. If ordered, commands start in the order of Exec,
// as a rolling change needs. Otherwise a host takes a slot only once it is
// connected, so that dead hosts hold up no others.
func NewFleet(parallel int, ordered, stopOnError bool) *Fleet {
	f := &Fleet{slots: make(chan struct{}, parallel), ordered: ordered || stopOnError, stopOnError: stopOnError, last: make(chan struct{}), allIn: make(chan struct{})}
	close(f.last)
	return f
}

// Fail records a failure that came before there was a job.
func (f *Fleet) Fail() { f.failed.Store(true) }

// Seal is called when all the jobs have joined.
func (f *Fleet) Seal() {
	go func() {
		<-f.last
		close(f.allIn)
	}()
}

// join returns a function that waits for the job's turn. Jobs join one at a time.
func (f *Fleet) join(c *command) (awaitTurn func() error) {
	before, mine, asked := f.last, make(chan struct{}), make(chan struct{})
	f.last = mine
	go func() {
		// One that is cancelled keeps its place, or the next would jump the queue.
		<-before
		select {
		case <-asked:
		case <-c.leaving:
		}
		close(mine)
	}()
	return func() error {
		defer close(asked)
		if f.ordered {
			select {
			case <-before:
			case <-c.ctx.Done():
			}
		} else if _, err := c.remote.link.Conn(c.ctx); err != nil {
			return err
		}
		release, err := hold(c.ctx, f.slots)
		if err != nil {
			return err
		}
		if f.stopOnError && f.failed.Load() {
			release()
			return ErrSkipped
		}
		go func() {
			// Others wait for its end, so a broken link must not hide that.
			defer c.Watch()()
			select {
			case <-f.allIn:
			case <-c.leaving:
			}
		}()
		go func() {
			defer release()
			c.await(context.WithoutCancel(c.ctx), func() bool { return c.status.Final() || c.exec.Background && c.status.State == Running })
			if status := c.Status(); status.Final() && !status.OK() {
				f.Fail()
			}
		}()
		return nil
	}
}
