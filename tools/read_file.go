package tools

import (
	"context"
	"errors"
	"fmt"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/files"
	"github.com/sshmcp/sshmcp/sshpool/files/text"
	"github.com/sshmcp/sshmcp/tools/policy"
)

// fileArguments name a remote file.
type fileArguments struct {
	target
	Path string `json:"path" required:"" audit:"path"`
	Sudo bool   `json:"sudo"`
}

func (a fileArguments) file(c *call) files.File {
	return files.File{Target: c.target, Path: a.Path, Sudo: a.Sudo}
}

type readFileArguments struct {
	fileArguments
	Offset int    `json:"offset" help:"First line; negative counts from the end"`
	Limit  int    `json:"limit"  help:"Most lines to show"`
	Grep   string `json:"grep"   help:"Regexp: show only the lines that match"`
}

var readFile = declare(tool{
	name:        "ssh_read_file",
	description: "Read a remote file as numbered lines, list a directory, or see a picture.",
	effect:      policy.Reads, readOnly: true, idempotent: true, needsTarget: true,
}, func(ctx context.Context, c *call, a *readFileArguments) (reply, error) {
	grep, err := compile("grep", a.Grep)
	if err != nil {
		return reply{}, err
	}
	if a.Limit < 0 {
		return reply{}, errors.New("limit cannot be negative. For the last lines, give a negative offset")
	}
	var view files.View
	job := c.pool.Go(c.target, sshpool.File, "read "+a.Path, func(jobCtx context.Context, _ *sshpool.Job) (_ string, err error) {
		// A read can simply be asked for again, so it ends with its call.
		reading, cancel := context.WithCancel(jobCtx)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		view, err = a.file(c).Read(reading, text.Query{From: a.Offset, Limit: a.Limit, Grep: grep, Budget: 4 * c.options.MaxOutput})
		return "read", err
	})
	job.Wait(ctx, sshpool.Until{})
	defer job.Release(false)
	switch status := job.Status(); {
	case status.OK():
		// Warnings go on the first line, and must not pass for a part of the file's.
		if c.warnings = append(c.warnings, c.target.Remote.News()...); len(c.warnings) > 0 {
			view.Text = "note\n" + view.Text
		}
		return reply{text: view.Text, image: view.Picture, imageType: view.MIME}, nil
	case ctx.Err() != nil:
		return reply{}, fmt.Errorf("%s was not read: %w. Try again, or search a very large file with ssh_exec", a.Path, context.Cause(ctx))
	case status.Err != nil:
		return reply{}, status.Err
	}
	return reply{}, fmt.Errorf("the read of %s was cancelled", a.Path)
})
