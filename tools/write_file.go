package tools

import (
	"context"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/tools/policy"
)

type writeFileArguments struct {
	fileArguments
	Content string `json:"content" required:""`
	Mode    string `json:"mode"    help:"Octal, as \"755\"; by default the file keeps its own"`
}

var writeFile = declare(tool{
	name:        "ssh_write_file",
	description: "Create or replace a remote file, whole or not at all. Makes missing parent directories.",
	effect:      policy.Changes, destructive: true, idempotent: true, needsTarget: true,
}, func(ctx context.Context, c *call, a *writeFileArguments) (reply, error) {
	job := c.pool.Go(c.target, sshpool.File, "write "+a.Path, func(ctx context.Context, _ *sshpool.Job) (string, error) {
		return c.files.Write(ctx, a.file(c), []byte(a.Content), a.Mode)
	})
	return c.attend(ctx, job, wait{limit: defaultWait})
})
