package sshpool

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/dial"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

const (
	// quickTries is how often a lost host is dialled again before the job is called lost.
	quickTries = 4
	maxBackoff = 5 * time.Second

	gapNote = "the connection broke, and output that was on its way may be missing: a gap"
)

var errUnsettled = errors.New("the command's shell has left no record yet")

// recover settles what became of a command whose shell can no longer be heard,
// from another shell, and carries the job on from there.
func (c *command) recover(run *shell.Run) (unstarted bool, err error) {
	run.Shell.Channel.Close()
	settled := c.remote.leaveUnsettled(run)
	var answer *shell.Answer
	err = c.persist(func() (err error) {
		answer, err = c.remote.query(c.ctx, run.Fence(), false)
		if err == nil && len(answer.Tasks) == 0 && !answer.Noted && !answer.Gone {
			return errUnsettled
		}
		return err
	})
	if err != nil {
		return false, err
	}
	settled()
	switch code, codeErr := strconv.Atoi(answer.LastCode); {
	case len(answer.Tasks) > 0:
		c.identify(answer.Tasks[0].Process, c.request.Sudo != nil)
		return false, c.becomeTask(answer.Tasks[0], !c.request.Background)
	case answer.Noted && answer.Last != run.Name && c.Status().State == Lost:
		// The agent was told that it is never started again.
		return false, fmt.Errorf("%s: the connection broke before the command started. Nothing ran, so it is safe to run it again", c.Host.Alias)
	case answer.Noted && answer.Last != run.Name:
		return true, nil
	case closed(run.Done()):
		c.conclude(nil)
	case answer.Noted && codeErr == nil:
		c.note(gapNote)
		c.conclude(&Status{State: Exited, Code: code})
	case closed(run.Started):
		c.conclude(&Status{State: Lost, Err: errors.New("it started, but its shell ended and left no record, as when the host reboots, so how it ended cannot be known; check its effects")})
	default:
		c.conclude(&Status{State: Lost, Err: errors.New("its shell ended and left no record, so whether it ran, and how it ended, cannot be known; check its effects")})
	}
	return false, nil
}

// persist repeats a step that needs the host until it works. After a few quick
// failures the job is lost, and the step is tried only while somebody watches.
func (c *command) persist(step func() error) error {
	for tries, pause := 1, 50*time.Millisecond; ; tries++ {
		err := step()
		if err == nil {
			return nil
		}
		if c.ctx.Err() != nil {
			return context.Cause(c.ctx)
		}
		passing := errors.Is(err, ErrLost) || errors.Is(err, errUnsettled) || dial.Transient(err)
		if tries >= quickTries || !passing {
			c.setState(Lost, err)
			c.update(func() { c.behind = false })
			if !passing {
				// A refused login is tried once for each call: servers ban for more.
				c.update(func() { c.calls = 0 })
				c.await(c.ctx, func() bool { return c.calls > 0 })
			}
			c.await(c.ctx, func() bool { return c.watchers > 0 })
		}
		// A new call need not sit out the pause.
		c.update(func() { c.calls = 0 })
		paused, cancel := context.WithTimeout(c.ctx, pause)
		c.await(paused, func() bool { return c.calls > 0 || !passing })
		cancel()
		pause = min(3*pause, maxBackoff)
	}
}
