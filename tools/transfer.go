package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/files"
	"github.com/sshmcp/sshmcp/sshpool/files/guard"
	"github.com/sshmcp/sshmcp/tools/policy"
)

type transferArguments struct {
	target
	Local     string   `json:"local_path"  required:"" audit:"path"`
	Remote    string   `json:"remote_path" required:"" audit:"path"`
	Exclude   []string `json:"exclude"     help:"Gitignore patterns"`
	Gitignore bool     `json:"gitignore"   help:"Leave out .git and ignored files"`
	Delete    bool     `json:"delete"      help:"Remove what the source lacks"`
	DryRun    bool     `json:"dry_run"`
	Timeout   *float64 `json:"timeout_seconds"`
}

var upload = declare(tool{
	name:        "sftp_upload",
	description: "Copy a local file or tree to a host, skipping a tree's unchanged files. remote_path names the copy itself. A long one goes on as a task.",
	effect:      policy.Changes, destructive: true, idempotent: true, needsTarget: true,
}, func(ctx context.Context, c *call, a *transferArguments) (reply, error) {
	return c.transfer(ctx, a, true, fmt.Sprintf("upload %s to %s", a.Local, a.Remote))
})

var download = declare(tool{
	name:        "sftp_download",
	description: "Copy a remote file or tree to this machine, as sftp_upload does. local_path names the copy itself.",
	effect:      policy.Reads, destructive: true, idempotent: true, needsTarget: true,
}, func(ctx context.Context, c *call, a *transferArguments) (reply, error) {
	return c.transfer(ctx, a, false, fmt.Sprintf("download %s to %s", a.Remote, a.Local))
})

func (c *call) transfer(ctx context.Context, a *transferArguments, up bool, title string) (reply, error) {
	w, err := c.newWait(a.Timeout, "")
	if err != nil {
		return reply{}, err
	}
	private := slices.Concat(c.options.OwnFiles, c.pool.Config.Files(), c.pool.CredentialFiles())
	job := c.pool.Go(c.target, sshpool.Transfer, title, func(ctx context.Context, job *sshpool.Job) (string, error) {
		report, err := c.files.Copy(ctx, c.target, files.Transfer{
			Upload: up, Local: a.Local, Remote: a.Remote, Exclude: a.Exclude, Gitignore: a.Gitignore, Delete: a.Delete, DryRun: a.DryRun,
			Guard: guard.New(c.options.LocalDirs, private), Progress: job.SetProgress,
		})
		_, _ = io.WriteString(job.Stdout(), report.Details()) // A log takes anything.
		if err == nil && len(report.Failures) > 0 {
			err = errors.New("incomplete: " + report.Summary())
		}
		return report.Summary(), err
	})
	return c.attend(ctx, job, w)
}
