package sshpool

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/output"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

const backfillStep = 1 << 20

// becomeTask completes the directory that the host has made for the command,
// and follows it from there. With gap, the turn from channel to file was not clean.
func (c *command) becomeTask(task shell.Task, gap bool) error {
	if task.Gap = gap; gap {
		c.note(gapNote)
		for stream, log := range c.Logs {
			if last := log.ReadLast(0, 1).Data; len(last) > 0 {
				c.capture.Feed(stream, []byte(output.Line(string(last))[1:]+"[… the connection broke here, so there may be a gap …]\n"))
			}
		}
	}
	if !c.request.Background {
		var ends [2][]byte
		for stream, log := range c.Logs {
			ends[stream], task.Base[stream] = c.capture.HandOver(stream, log.Size())
		}
		if err := c.persist(func() error { return c.backfill(task, ends) }); err != nil {
			return err
		}
	}
	c.update(func() { c.task = &task })
	c.settled()
	if c.finished {
		return nil
	}
	return c.follow(task, allOutput)
}

// backfill copies what the command printed before it was a task to the host, and after each stream its end.
func (c *command) backfill(task shell.Task, ends [2][]byte) error {
	var batch shell.Backfill
	send := func() error {
		_, err := c.remote.query(c.remote.pool.ctx, batch.Query(task), false)
		return err
	}
	for stream, log := range c.Logs {
		for piece := log.Read(0, backfillStep); len(piece.Data) > 0; piece = log.Read(piece.End(), backfillStep) {
			if batch.Add(stream, piece.At, piece.Data); batch.Size() >= backfillStep {
				if err := send(); err != nil {
					return err
				}
			}
		}
		if len(ends[stream]) > 0 {
			batch.Add(stream, log.Size(), ends[stream])
		}
	}
	return send()
}

// follow fetches the task's output from its files until it ends, over as many
// connections as that takes.
func (c *command) follow(task shell.Task, backlog int64) error {
	for !c.finished {
		var follower *shell.Follower
		var ch *link.Channel
		err := c.persist(func() (err error) {
			if ch, err = c.remote.link.Open(c.ctx, false); err != nil {
				return err
			}
			follower, err = shell.Follow(ch, task, c.capture, func(stream int, count int64) {
				c.Logs[stream].SkipTo(c.Logs[stream].Size() + count)
			})
			return err
		})
		if err != nil {
			return err
		}
		began := time.Now()
		(&following{command: c, source: follower, channel: ch, expect: ch.Conn.ExpectAtTimes(link.Patient / 2), backlog: backlog}).drive()
		follower.Close()
		if !c.finished {
			c.update(func() { c.behind = true })
			if watched, _ := c.attention(); !watched {
				// Nobody is asked to log in again for a task that nobody watches.
				if ch.Broke() {
					c.setState(Lost, ErrLost)
				}
				c.await(c.ctx, func() bool { return c.watchers > 0 })
			}
			sleep(c.ctx, 200*time.Millisecond-time.Since(began))
			backlog = recentOutput
		}
	}
	return nil
}

// concludeTask finishes the job from the host's last report. With behind, the host may have output that has not come.
func (c *command) concludeTask(task shell.Task, behind bool) {
	if task.DiskFull {
		c.note("the host's disk was full for a time, so some output is missing: a gap")
	}
	if task.Cancelled {
		c.update(func() { c.stopped.signalled = true })
	}
	if closed(c.capture.Done()) {
		c.conclude(nil)
		return
	}
	if behind || hasMarks(task) {
		c.note("the end of its output may be missing: a gap")
	}
	status := taskStatus(task)
	c.conclude(&status)
}

// hasMarks reports whether a task that has ended should have exit marks in its files.
func hasMarks(task shell.Task) bool {
	_, noCode := strconv.Atoi(task.State)
	return noCode == nil && !task.DiskFull
}

// ending is how a task ended, as its host tells it, or "" if it has not.
func ending(task shell.Task) string {
	if task.State == "" || task.State == shell.TaskRunning {
		return ""
	}
	return taskStatus(task).String()
}

// taskStatus is a task's state as its host tells it.
func taskStatus(task shell.Task) Status {
	status := Status{Started: task.Started}
	switch code, err := strconv.Atoi(task.State); {
	case task.State == shell.TaskRunning:
		status.State = Running
	case task.Cancelled:
		status.State = Cancelled
	case err == nil:
		status.State, status.Code = Exited, code
	case task.State == shell.TaskElsewhere:
		status.State, status.Err = Lost, fmt.Errorf("it was started on %s, another machine that shares this home; ask there", task.Node)
	case task.State == shell.TaskRebooted:
		status.State, status.Signal, status.Err = Killed, "SIGKILL", errors.New("the host rebooted while it ran, so it has no exit code")
	default:
		status.State, status.Signal, status.Err = Killed, "SIGKILL", errors.New("it was killed from outside along with its shell, so it has no exit code")
	}
	return status
}
