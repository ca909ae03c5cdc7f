package tools

import (
	"context"
	"io"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/files/text"
	"github.com/sshmcp/sshmcp/tools/policy"
)

type editFileArguments struct {
	fileArguments
	Old string `json:"old_string" required:"" help:"Exact text, without line numbers"`
	New string `json:"new_string" required:""`
	All bool   `json:"replace_all"`
}

var editFile = declare(tool{
	name:        "ssh_edit_file",
	description: "Replace a unique match in a remote file, and return the diff.",
	effect:      policy.Changes, destructive: true, needsTarget: true,
}, func(ctx context.Context, c *call, a *editFileArguments) (reply, error) {
	job := c.pool.Go(c.target, sshpool.File, "edit "+a.Path, func(ctx context.Context, job *sshpool.Job) (string, error) {
		summary, diff, err := c.files.Edit(ctx, a.file(c), text.Edit{Old: a.Old, New: a.New, All: a.All})
		if err == nil {
			_, err = io.WriteString(job.Stdout(), diff)
		}
		return summary, err
	})
	return c.attend(ctx, job, wait{limit: defaultWait})
})
