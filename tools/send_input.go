package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/tools/policy"
)

type inputArguments struct {
	TaskID  string   `json:"task_id"         required:""`
	Text    string   `json:"text"            help:"End it with a newline to submit it"`
	Keys    []string `json:"keys"            help:"Pressed after text; tmux names: Enter, C-c, Up, Escape"`
	Timeout *float64 `json:"timeout_seconds"`
}

var sendInput = declare(tool{
	name:        "ssh_send_input",
	description: "Type into a task that was started with tty. Returns its new output, or its screen, once that settles. Never type secrets.",
	effect:      policy.Changes, destructive: true, needsTarget: true,
}, func(ctx context.Context, c *call, a *inputArguments) (reply, error) {
	w, err := c.newWait(a.Timeout, "")
	if err != nil {
		return reply{}, err
	}
	if a.Text == "" && len(a.Keys) == 0 {
		return reply{}, errors.New("give text or keys. To only wait for output, use ssh_poll_task")
	}
	job, err := c.task(ctx, a.TaskID)
	if err != nil {
		return reply{}, err
	}
	if job.Kind == sshpool.Terminal && !job.AwaitStart(ctx, w.limit) {
		return reply{}, fmt.Errorf("task %s has not started, so nothing was typed. ssh_poll_task waits for its prompt", job.ID)
	}
	if err := job.Type(ctx, a.Text, a.Keys); err != nil {
		return reply{}, err
	}
	w.until.Settled = true
	notes := w.on(ctx, job)
	if err := c.client.Err(); err != nil {
		return reply{}, err
	}
	status := job.Status()
	if len(a.Keys) == 0 && !strings.ContainsAny(a.Text, "\r\n") && !status.Final() {
		notes = append(notes, "nothing was submitted, as text has no newline; send the key Enter if the program needs it")
	}
	text := job.Show(c.options.MaxOutput)
	return describe(job, status, text, text.Cut, notes)
})
