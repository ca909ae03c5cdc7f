package sshpool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
	"github.com/sshmcp/sshmcp/sshpool/output"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// Kind says what sort of work a Job is.
type Kind int

// The kinds of Job.
const (
	Command Kind = iota
	Terminal
	Transfer
	File
)

func (k Kind) String() string { return [...]string{"command", "terminal", "transfer", "file"}[k] }

// Runs reports whether the work is a program that runs on the host.
func (k Kind) Runs() bool { return k == Command || k == Terminal }

// Job is anything that was started on a host.
type Job struct {
	ID      string
	Kind    Kind
	Title   string // the command, or what is read, written or copied
	Host    *hosts.Host
	Session string
	Logs    [2]*output.Log // standard output and standard error

	name   string
	number int // its place among the jobs of this process
	remote *Remote
	// ctx ends the job's waiting for a turn or a channel, and a transfer's work.
	ctx       context.Context
	interrupt context.CancelCauseFunc
	// stopping is held while a cancel is carried out, so that the job is not
	// seen to end before its processes are known to be gone.
	stopping sync.Mutex
	leaving  chan struct{} // closed when the job is about to end
	detach   func()        // asks it to become a task on its host
	detached chan struct{} // closed when that has been asked
	recorded chan struct{} // closed when that is done, or has proved impossible

	mu         sync.Mutex // guards the rest
	status     Status
	notes      []string
	changed    chan struct{} // closed at the next change; nil if nobody waits
	wrote      time.Time
	shown      [2]int64
	watchers   int
	calls      int   // watchers that came since the last try to reach the host
	unwatched  int64 // bytes fetched since somebody last watched
	behind     bool  // the host has output that is yet to be fetched
	isTask     bool
	hasTurn    bool // it waits for no other job
	outOfQueue bool // it no longer holds up its session
	sent       bool // the host may have it
	stop       func(context.Context) (signalled bool, survivors []string, err error)
	asRoot     bool // stop uses sudo
	stopped    stopped
	task       *shell.Task // set once it is recorded on its host
	terminal   *terminal
}

func taskID(host *hosts.Host, name string) string { return host.Alias + ":" + name }

// Status returns the job's state now.
func (j *Job) Status() Status {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.status
}

// Notes returns, once, what the agent should know beside the status.
func (j *Job) Notes() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	notes := j.notes
	j.notes = nil
	return notes
}

// Durable reports whether the job is recorded on its host, and so outlives the connection.
func (j *Job) Durable() bool { return j.record() != nil }

func (j *Job) record() *shell.Task {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.task
}

// update changes the job and wakes those who wait.
func (j *Job) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	if j.changed != nil {
		close(j.changed)
		j.changed = nil
	}
}

// next is closed at the job's next change.
func (j *Job) next() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.changed == nil {
		j.changed = make(chan struct{})
	}
	return j.changed
}

func (j *Job) note(format string, arguments ...any) {
	j.update(func() { j.notes = append(j.notes, fmt.Sprintf(format, arguments...)) })
}

func (j *Job) write(stream int, data []byte) {
	if j.Status().State == Queued {
		j.setState(Running, nil) // Output can overtake the news that it started.
	}
	if len(data) >= floodChunk {
		useAllThreads(true)
	}
	j.Logs[stream].Append(data)
	j.remote.pool.observe(Event{Kind: Output, Job: j, Stderr: stream == shell.Stderr, Data: data})
	j.update(func() {
		j.wrote = time.Now()
		if j.watchers == 0 {
			j.unwatched += int64(len(data))
		}
	})
}

// LogWriter writes to one of a job's logs.
type LogWriter struct {
	job    *Job
	stream int
}

func (w LogWriter) Write(data []byte) (int, error) {
	w.job.write(w.stream, data)
	return len(data), nil
}

// Stdout returns a writer for the text of the job's reply.
func (j *Job) Stdout() LogWriter { return LogWriter{j, shell.Stdout} }

// SetProgress says how much of a transfer is done.
func (j *Job) SetProgress(done, total int64) {
	j.mu.Lock()
	j.status.Done, j.status.Total = done, total
	j.mu.Unlock()
	j.remote.pool.observe(Event{Kind: Changed, Job: j})
}

// setState moves between the states of a job that goes on. err says why it is Lost.
func (j *Job) setState(state State, err error) {
	event := Event{Kind: Changed, Job: j}
	j.update(func() {
		if j.status.State == Queued {
			event.Kind = Started
		}
		if j.status.Started.IsZero() {
			j.status.Started = time.Now()
		}
		j.status.State, j.status.Err = state, err
	})
	j.remote.pool.observe(event)
}

// finish ends the job. Only the goroutine that runs it calls this, once.
func (j *Job) finish(end Status) {
	close(j.leaving)
	j.stopping.Lock()
	defer j.stopping.Unlock()
	last := j.Status()
	if last.State == Queued {
		j.setState(Running, nil) // Viewers see every job start.
	}
	var keep bool
	j.update(func() {
		end.Started, end.Done, end.Total, end.Ended = last.Started, j.status.Done, j.status.Total, time.Now()
		j.status, j.behind, keep = j.stopped.apply(end), false, j.isTask
	})
	j.interrupt(context.Canceled)
	j.remote.pool.observe(Event{Kind: Ended, Job: j})
	if keep {
		j.remote.pool.retain(j)
	}
}

func (j *Job) fail(err error) {
	end := Status{State: Failed, Err: err}
	j.mu.Lock()
	if j.sent && errors.Is(err, errShutdown) {
		end.State = Lost // It goes on without us.
	}
	j.mu.Unlock()
	j.finish(end)
}
