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
	passed      []chan struct{} // each is closed when all the places before it have had their turn
}

// NewFleet returns a Fleet of so many places, each of which must get a command or
// Fail. If ordered, commands start in the order of their places, as a rolling
// change needs. Otherwise a host takes a slot only once it has answered, so that
// dead hosts hold up no others.
func NewFleet(places, parallel int, ordered, stopOnError bool) *Fleet {
	f := &Fleet{slots: make(chan struct{}, parallel), ordered: ordered || stopOnError, stopOnError: stopOnError}
	for range places + 1 {
		f.passed = append(f.passed, make(chan struct{}))
	}
	close(f.passed[0])
	return f
}

// Queues reports whether a place has to wait for the end of another's command, even one in the background.
func (f *Fleet) Queues(place int) bool { return f.ordered && place >= cap(f.slots) }

// Fail takes the place of a host that failed before it had a command.
func (f *Fleet) Fail(place int) {
	go f.pass(place, func() { f.failed.Store(true) })
}

// pass has the next place wait for take, which in turn waits for the places before.
// So one that gives up early keeps its place, or the next would jump the queue.
func (f *Fleet) pass(place int, take func()) {
	<-f.passed[place]
	take()
	close(f.passed[place+1])
}

// join returns a function that waits for the command's turn.
func (f *Fleet) join(c *command) (awaitTurn func() error) {
	before, allIn, asked := f.passed[c.exec.Place], f.passed[len(f.passed)-1], make(chan struct{})
	go f.pass(c.exec.Place, func() {
		select {
		case <-asked:
		case <-c.leaving:
		}
	})
	return func() error {
		defer close(asked)
		if f.ordered {
			select {
			case <-before:
			case <-c.ctx.Done():
			}
		} else if _, err := c.remote.link.Conn(c.ctx); err != nil {
			return err
		} else if err := c.remote.requireShell(c.ctx); err != nil && !runsPlain(err) {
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
			case <-allIn:
			case <-c.leaving:
			}
		}()
		go func() {
			defer release()
			// Unless the caller has set rules, servers that are started on many hosts must all get a turn.
			leaves := c.exec.Background && !f.ordered
			c.await(context.WithoutCancel(c.ctx), func() bool { return c.status.Final() || leaves && c.status.State == Running })
			if status := c.Status(); status.Final() && !status.OK() {
				f.failed.Store(true)
			}
		}()
		return nil
	}
}
