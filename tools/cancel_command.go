package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/tools/policy"
)

type cancelArguments struct {
	TaskID  string `json:"task_id"`
	Session string `json:"session" help:"Stop its running and queued commands"`
}

var cancelCommand = declare(tool{
	name:        "ssh_cancel_command",
	description: "Stop a task and all its processes (TERM, then KILL), and check that they are gone.",
	effect:      policy.Controls, destructive: true, idempotent: true, needsTarget: true,
}, func(ctx context.Context, c *call, a *cancelArguments) (reply, error) {
	var jobs []*sshpool.Job
	if c.target.Session != nil {
		if jobs = c.target.Session.Jobs(); len(jobs) == 0 {
			return say("session %q has no running or queued command, so there was nothing to stop. A background task needs its task_id.", a.Session)
		}
	} else {
		job, err := c.task(ctx, a.TaskID)
		if err != nil {
			return reply{}, err
		}
		jobs = append(jobs, job)
	}
	// The queued ones go first, or the next would start.
	var failures []error
	for _, job := range slices.Backward(jobs) {
		patient, stop := c.unlessAsked(ctx, c.target.Remote, job.StopsBySudo())
		failures = append(failures, job.Cancel(patient, false))
		stop()
	}
	if err := errors.Join(failures...); err != nil {
		return reply{}, err
	}
	job, notes := jobs[0], []string(nil)
	status := job.Status()
	if status.State != sshpool.Cancelled {
		notes = append(notes, "it had ended already")
	} else if !job.Sent() && job.Kind.Runs() {
		notes = append(notes, "it had not started")
	}
	if queued := len(jobs) - 1; queued > 0 {
		notes = append(notes, fmt.Sprintf("%d queued %s will not run", queued, plural(queued, "command")))
	}
	var text sshpool.Text
	if job.IsTask() { // Otherwise its own call is still there to show the output.
		text = job.Show(c.options.MaxOutput)
	}
	return describe(job, status, text, text.Cut, notes)
})
