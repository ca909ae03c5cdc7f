package sshpool

import (
	"context"
	"fmt"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// stopped is what a cancel has done to a job.
type stopped struct {
	asked, signalled, byPerson bool
	survivors                  []string
}

// apply calls a job cancelled if a cancel ended it. One that ended by itself
// meanwhile keeps its own status.
func (s stopped) apply(end Status) Status {
	if s.signalled || s.asked && end.State == Failed {
		end.State, end.Err, end.ByPerson, end.Survivors = Cancelled, nil, s.byPerson, s.survivors
	}
	return end
}

// Cancel stops the job and waits for its end. A command's processes get TERM,
// then KILL. Any that survive are named, in the Status or else in the error.
func (j *Job) Cancel(ctx context.Context, byPerson bool) error {
	defer j.Watch()()
	if err := j.signal(ctx, byPerson); err != nil {
		return fmt.Errorf("could not cancel %s: %w", j.ID, err)
	}
	survivors := j.cancellation().survivors
	if len(survivors) > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, settleLimit)
		defer cancel()
	}
	switch {
	case j.await(ctx, func() bool { return j.status.Final() }):
		return nil
	case len(survivors) > 0:
		return fmt.Errorf("could not cancel %s: %s", j.ID, Survived(survivors))
	default:
		return fmt.Errorf("%s is being cancelled, but has not ended yet; poll it: %w", j.ID, context.Cause(ctx))
	}
}

// Survived names the processes that a cancel could not end.
func Survived(survivors []string) string {
	return "these processes survived the cancel: " + strings.Join(survivors, ", ") +
		". They belong to another user or are stuck in the kernel; if ps still shows them, kill them with sudo set"
}

func (j *Job) cancellation() stopped {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.stopped
}

func (j *Job) signal(ctx context.Context, byPerson bool) error {
	j.update(func() { j.stopped.asked, j.stopped.byPerson = true, j.stopped.byPerson || byPerson })
	sent := !j.withdraw()
	// What was sent can be stopped only once the host has said which process it is.
	var stop func(context.Context) (bool, []string, error)
	if sent && !j.await(ctx, func() bool { stop = j.stop; return stop != nil || j.status.Final() }) {
		return fmt.Errorf("the host has not answered, and it may be running: %w", context.Cause(ctx))
	}
	j.stopping.Lock()
	defer j.stopping.Unlock()
	// A job that was lost for good may have left its processes.
	if stop == nil || closed(j.leaving) && j.Status().State != Lost {
		return nil
	}
	signalled, survivors, err := stop(ctx)
	j.update(func() {
		j.stopped.signalled, j.stopped.survivors = j.stopped.signalled || signalled, survivors
		if j.status.Final() {
			j.status = j.stopped.apply(j.status)
		}
	})
	return err
}

// Sent reports whether the job's host may have it.
func (j *Job) Sent() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.sent
}

// withdraw cancels the job if its host does not have it, and reports whether it did.
func (j *Job) withdraw() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.sent {
		j.stopped.asked = true
		j.interrupt(errCancelled)
	}
	return !j.sent
}

// commit is called just before a job is sent to its host, and reports whether it may be.
func (j *Job) commit() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.sent = !j.stopped.asked
	return j.sent
}

// uncommit is called when the host has proved that it never started the job.
func (j *Job) uncommit() {
	j.update(func() {
		if j.sent = false; j.stopped.asked {
			j.interrupt(errCancelled)
		}
	})
}

// identify tells the job which processes are its own.
func (j *Job) identify(process shell.Process, sudo bool) {
	j.update(func() {
		j.asRoot = sudo
		j.stop = func(ctx context.Context) (bool, []string, error) {
			answer, err := j.remote.stopProcesses(ctx, j.name, process, sudo)
			return answer.Signalled, answer.Survivors, err
		}
	})
}

// StopsBySudo reports whether a cancel needs sudo.
func (j *Job) StopsBySudo() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.asRoot
}

func (r *Remote) stopProcesses(ctx context.Context, name string, process shell.Process, sudo bool) (*shell.Answer, error) {
	query := shell.Cancel(name, process, sudo)
	if !sudo {
		return r.query(ctx, query, false)
	}
	// The person is not asked about a task that has ended, and it may end while they are asked.
	if over, err := r.isOver(ctx, name); over || err != nil {
		return query.Answer, err
	}
	access, err := r.sudo(ctx)
	if err == nil {
		err = r.recheckSudo(ctx, access)
	}
	if err != nil {
		return query.Answer, err
	}
	if over, err := r.isOver(ctx, name); over || err != nil {
		return query.Answer, err
	}
	if access.needsTerminal {
		var result Result
		result, err = r.runOnTerminal(ctx, shell.Request{Script: "stty -opost\n" + query.Script, Sudo: access.Sudo})
		_, _ = query.Write(result.Stderr)
	} else {
		_, err = r.query(ctx, query, true)
	}
	if query.Answer.Signalled {
		_, _ = r.query(ctx, shell.NoteCancel(name), false) // Without the note, others see its exit code.
	}
	return query.Answer, err
}

func (r *Remote) isOver(ctx context.Context, name string) (bool, error) {
	answer, err := r.query(ctx, shell.Describe(name), false)
	return len(answer.Tasks) > 0 && answer.Tasks[0].State != shell.TaskRunning, err
}
