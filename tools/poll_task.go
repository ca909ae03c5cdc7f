package tools

import (
	"context"
	"errors"
	"fmt"

	"github.com/sshmcp/sshmcp/sshpool"
)

type pollArguments struct {
	TaskID   string   `json:"task_id"         required:""`
	Timeout  *float64 `json:"timeout_seconds" help:"How long to wait (default 30)"`
	WaitFor  string   `json:"wait_for"        help:"Regexp: return as soon as new output matches"`
	FromByte *int64   `json:"from_byte"       help:"Reread each stream from this offset"`
	Grep     string   `json:"grep"            help:"Regexp: search all the kept output; lines start with their offset"`
}

var pollTask = declare(tool{
	name:        "ssh_poll_task",
	description: "Wait for a task to end, and return its status and the output not yet shown. A command's task can be polled after a restart too, for 7 days.",
	readOnly:    true, needsTarget: true,
}, func(ctx context.Context, c *call, a *pollArguments) (reply, error) {
	w, err := c.newWait(a.Timeout, a.WaitFor)
	grep, grepErr := compile("grep", a.Grep)
	if err := errors.Join(err, grepErr); err != nil {
		return reply{}, err
	}
	var from int64
	if a.FromByte != nil {
		if from = *a.FromByte; from < 0 {
			return reply{}, errors.New("from_byte cannot be negative")
		}
	}
	job, err := c.task(ctx, a.TaskID)
	if err != nil {
		return reply{}, err
	}
	if rereads := a.FromByte != nil || grep != nil; rereads && a.Timeout == nil && a.WaitFor == "" {
		w.limit = 0
	}
	w.until.Prompt = a.WaitFor == ""
	defer job.Watch()()
	stop := c.reportProgress(progressOf(job))
	job.CatchUp(ctx)
	notes := w.on(ctx, job)
	stop()
	if err := c.client.Err(); err != nil {
		return reply{}, err // No reply goes out, so its output stays unshown.
	}

	// The wait may have ended ctx.
	reading, cancel := context.WithTimeoutCause(c.client, c.timeLeft(), errMaxWait)
	defer cancel()
	status := job.Status()
	var text sshpool.Text
	switch {
	case grep != nil:
		var matches int
		text, matches, err = job.Grep(reading, grep, from, c.options.MaxOutput)
		notes = append(notes, fmt.Sprintf("%d matching %s", matches, plural(matches, "line")))
	case a.FromByte != nil:
		if text, err = job.Reread(reading, from, c.options.MaxOutput); body(text) == "" {
			notes = append(notes, fmt.Sprintf("its streams have %d and %d bytes", job.Logs[0].Size(), job.Logs[1].Size()))
		}
	default:
		text = job.Show(c.options.MaxOutput)
	}
	if err != nil {
		return reply{}, err
	}
	return describe(job, status, text, text.Cut, notes)
})
