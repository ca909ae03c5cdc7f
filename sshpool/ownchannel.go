package sshpool

import (
	"context"
	"errors"
	"fmt"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/output"
)

// openOwn opens a channel for a command that does not run in a resident shell.
func (c *command) openOwn(terminal bool) (*link.Channel, error) {
	ch, err := c.remote.openChannel(c.ctx, terminal)
	if err == nil && !c.commit() {
		ch.Close()
		return nil, errCancelled
	}
	return ch, err
}

func (r *Remote) openChannel(ctx context.Context, terminal bool) (*link.Channel, error) {
	ch, err := r.link.Open(ctx, false)
	if err == nil && terminal {
		if err := ch.Terminal(output.Columns, output.Rows); err != nil {
			ch.Close()
			return nil, fmt.Errorf("%w, so there is no terminal. Run the command without tty", err)
		}
	}
	return ch, err
}

// finishWith reads a channel of the command's own, and ends the job as its program ends.
func (c *command) finishWith(ch *link.Channel, hungUp <-chan struct{}, read func()) {
	defer ch.Conn.Tie()()
	c.settled()
	stop := ch.Conn.Expect(link.Patient)
	defer stop()
	done := make(chan struct{})
	go func() { read(); close(done) }()
	for detached := c.detached; !closed(ch.Exited()) && !closed(hungUp); {
		select {
		case <-detached:
			// From here on, keepalives watch the link.
			stop()
			detached = nil
		case <-ch.Exited():
		case <-hungUp:
		}
	}
	c.finished = true
	if closed(hungUp) {
		c.finish(Status{State: Cancelled})
		return
	}
	if !ch.Drain(done) {
		c.note("something that it started still holds its output, and what that prints later is not shown")
	}
	if err := c.refusal(c.refused()); err != nil {
		c.fail(err)
		return
	}
	c.finish(exitStatus(ch))
}

func exitStatus(ch *link.Channel) Status {
	switch exit := ch.Exit(); {
	case exit.Signal != "":
		return Status{State: Killed, Signal: "SIG" + output.CleanLine([]byte(exit.Signal))}
	case exit.Known:
		return Status{State: Exited, Code: exit.Code}
	case ch.Broke():
		return Status{State: Lost, Err: errors.New("the connection broke, and this job was tied to it, so its outcome cannot be known")}
	default:
		return Status{State: Done, Summary: "(the host closed the channel, and gave no exit code)"}
	}
}
