package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/tools/policy"
)

// maxScript bounds a command, and its standard input.
const maxScript = 16 << 20

type execArguments struct {
	Command string `json:"command" required:""`
	target
	Hosts       []string `json:"hosts"           help:"Aliases or globs, to run on many hosts; equal results are shown once"`
	Cwd         string   `json:"cwd"             audit:"path" help:"For this command only"`
	Stdin       string   `json:"stdin"`
	Timeout     *float64 `json:"timeout_seconds" help:"How long to wait (default 30). Kills nothing: the command goes on as a task"`
	WaitFor     string   `json:"wait_for"        help:"Regexp: return as soon as the output matches"`
	Background  bool     `json:"background"      help:"Return a task at once"`
	TTY         bool     `json:"tty"             help:"Give it a terminal, and return when it prompts. An empty command opens the host's own prompt"`
	Sudo        bool     `json:"sudo"            help:"Run all of it as root; the person is asked for any password"`
	MaxParallel *int     `json:"max_parallel"    help:"Hosts at once (default 32)"`
	StopOnError bool     `json:"stop_on_error"   help:"Start no further host after a failure"`
}

var execTool = declare(tool{
	name: "ssh_exec",
	description: "Run a bash script on a host, in a session, or on many hosts. Replies with a status line (exit N, running task=ID), " +
		"stdout, then [stderr]. A task outlives the connection: poll it, never rerun it.",
	effect: policy.Changes, destructive: true, needsTarget: true, queues: true,
}, func(ctx context.Context, c *call, a *execArguments) (reply, error) {
	if err := a.validate(); err != nil {
		return reply{}, err
	}
	w, err := c.newWait(a.Timeout, a.WaitFor)
	if err != nil {
		return reply{}, err
	}
	w.until.Task, w.until.Prompt = a.Background && a.WaitFor == "", a.TTY && a.WaitFor == ""
	exec := sshpool.Exec{Command: a.Command, Dir: a.Cwd, Stdin: a.Stdin, Background: a.Background, TTY: a.TTY, Sudo: a.Sudo}
	if strings.Contains(a.Command, "\r\n") {
		c.warnings = append(c.warnings, "the command has CRLF line ends, and a POSIX shell takes each CR as part of a word")
	}
	if c.members != nil {
		return c.execFleet(ctx, a, exec, w)
	}
	c.place.await()
	job := c.pool.Exec(c.target, exec)
	c.place.leave()
	return c.attend(ctx, job, w)
})

func (a *execArguments) validate() error {
	switch {
	case strings.TrimSpace(a.Command) == "" && !a.TTY:
		return errors.New("command is empty. To open the host's own prompt, set tty")
	case strings.ContainsRune(a.Command+a.Cwd, 0):
		return errors.New("command and cwd cannot hold a NUL character. Pass binary data as stdin")
	case len(a.Command) > maxScript || len(a.Stdin) > maxScript:
		return fmt.Errorf("command and stdin can each have %d MiB. Move more with sftp_upload", maxScript>>20)
	case a.MaxParallel != nil && *a.MaxParallel < 1:
		return errors.New("max_parallel must be at least 1")
	}
	return nil
}
