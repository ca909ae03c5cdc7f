package sshpool

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

const (
	// maxUnwatched is how much of a task's output is fetched while nobody watches.
	maxUnwatched = 4 << 20
	// recentOutput is how much is fetched of what a task printed meanwhile. The
	// rest stays on the host until it is asked for.
	recentOutput = 1 << 20
	allOutput    = 1 << 40
	backfillStep = 1 << 20
	// lastWords is how long a task's last output may take after its end.
	lastWords = 1500 * time.Millisecond
)

// becomeTask completes the directory that the host has made for the command,
// and follows it from there. With gap, the turn from channel to file was not clean.
func (c *command) becomeTask(task shell.Task, gap bool) error {
	if task.Gap = gap; gap {
		c.note(gapNote)
	}
	if !c.exec.Background {
		for stream := range task.Base {
			task.Base[stream], _ = c.capture.Progress(stream)
		}
		if err := c.persist(func() error { return c.backfill(task) }); err != nil {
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

// backfill copies what the command printed before it was a task to the host.
func (c *command) backfill(task shell.Task) error {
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
		if _, ended := c.capture.Progress(stream); ended {
			batch.Add(stream, log.Size(), c.capture.ExitMark())
		}
	}
	return send()
}

// follow fetches the task's output from its files until it ends, over as many
// connections as that takes.
func (c *command) follow(task shell.Task, backlog int64) error {
	for !c.finished {
		var follower *shell.Follower
		var conn *link.Conn
		err := c.persist(func() error {
			ch, err := c.remote.link.Open(c.ctx, false)
			if err != nil {
				return err
			}
			conn = ch.Conn
			follower, err = shell.Follow(ch, task, c.capture, func(stream int, count int64) {
				c.Logs[stream].SkipTo(c.Logs[stream].Size() + count)
			})
			return err
		})
		if err != nil {
			return err
		}
		began := time.Now()
		c.stream(follower, conn, backlog)
		follower.Close()
		if !c.finished {
			c.update(func() { c.behind = true })
			// Nobody is asked to log in again for a task that nobody watches.
			c.await(c.ctx, func() bool { return c.watchers > 0 })
			sleep(c.ctx, 200*time.Millisecond-time.Since(began))
			backlog = recentOutput
		}
	}
	return nil
}

// stream drives one Follower until the task or the channel ends.
func (c *command) stream(f *shell.Follower, conn *link.Conn, backlog int64) {
	both := func(do func(stream int)) { do(shell.Stdout); do(shell.Stderr) }
	both(func(stream int) { f.Request(stream, backlog) })
	var expecting func()
	defer func() {
		if expecting != nil {
			expecting()
		}
	}()
	paused, hurried := false, false
	for {
		changed := c.next()
		c.mu.Lock()
		watched, flooded := c.watchers > 0, c.unwatched > maxUnwatched
		c.mu.Unlock()
		over, missing := f.Over()
		switch {
		case missing:
			c.conclude(&Status{State: Lost, Err: errors.New("its directory on the host is gone, and its outcome with it")})
			return
		case over != nil && closed(c.capture.Done()):
			c.concludeTask(*over)
			return
		case paused && (watched || over != nil):
			paused = false
			both(func(stream int) { f.Request(stream, recentOutput) })
		case !paused && flooded && over == nil:
			paused = true
			both(f.Pause)
		}
		if watched && expecting == nil {
			expecting = conn.Expect(link.Patient / 2)
		} else if !watched && expecting != nil {
			expecting()
			expecting = nil
		}

		behind := over != nil
		both(func(stream int) {
			caughtUp, pieceFull := f.Position(stream)
			if _, ended := c.capture.Progress(stream); pieceFull && !ended {
				f.Request(stream, allOutput)
			}
			behind = behind || !caughtUp
		})
		if c.setBehind(behind) {
			continue
		}

		var late <-chan time.Time
		if over != nil && !hurried {
			late = time.After(20 * time.Millisecond)
		} else if over != nil {
			late = time.After(lastWords)
		}
		select {
		case <-f.Changed:
		case <-changed:
		case <-f.Closed:
			return
		case <-late:
			if !hurried {
				// Some tails look at their file only once a second.
				hurried = true
				both(func(stream int) { f.Request(stream, allOutput) })
			} else if _, err := conn.RoundTrip(); err == nil && len(f.Changed) == 0 {
				c.concludeTask(*over)
				return
			}
		}
	}
}

// setBehind records whether the host has more, and reports whether that is news.
// Catching up shows that the host can be reached.
func (c *command) setBehind(behind bool) (news bool) {
	c.mu.Lock()
	news, state := c.behind != behind, c.status.State
	c.mu.Unlock()
	if state != Running && !behind {
		c.setState(Running, nil)
	}
	if news {
		c.update(func() { c.behind = behind })
	}
	return news
}

// concludeTask finishes the job from the host's last report.
func (c *command) concludeTask(task shell.Task) {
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
	status := taskStatus(task)
	if status.State == Exited && !task.DiskFull {
		c.note("the end of its output may be missing: a gap")
	}
	c.conclude(&status)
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
