package sshpool

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

const (
	// maxSends bounds how often one command is offered to shells that prove not to have run it.
	maxSends = 8
	// maxCollected bounds a Result's standard output. More is an error.
	maxCollected = 24 << 20
)

// Script is a script of sshmcp's own. It is no Job, and never becomes a task.
type Script struct {
	Text       string
	Stdin      []byte
	Sudo       bool      // run as root; $HOME stays the account's
	Repeatable bool      // it may be sent again after a broken link
	Stdout     io.Writer // nil collects it in the Result

	urgent bool // it may exceed the limits on channels
	dir    string
	save   bool // report the state in which it ends
}

// Result is how a Script ended.
type Result struct {
	Code           int
	Stdout, Stderr []byte

	outcome shell.Outcome
}

// Run runs a script in one round trip, under bash or else POSIX sh, in the
// account's home. If the link breaks after it may have started, the error is ErrLost.
func (r *Remote) Run(ctx context.Context, script Script) (Result, error) {
	request := shell.Request{Script: script.Text, Stdin: string(script.Stdin), Dir: script.dir, Save: script.save}
	if script.Sudo {
		access, err := r.sudo(ctx)
		if err != nil {
			return Result{}, err
		}
		if access.needsTerminal {
			return Result{}, fmt.Errorf("%s: sudo demands a terminal (requiretty), so only ssh_exec can use it", r.Host.Alias)
		}
		request.Sudo = access.Sudo
	}
	result, err := r.runRequest(ctx, request, script)
	if err == nil && request.Sudo != nil {
		err = r.checkSudo(result.outcome.Refused, result.Stderr)
	}
	return result, err
}

func (r *Remote) runRequest(ctx context.Context, request shell.Request, script Script) (Result, error) {
	asked := time.Now()
	for range maxSends {
		resident, err := r.resident(ctx, script.urgent)
		if err != nil {
			return Result{}, err
		}
		sink := &collector{direct: script.Stdout}
		request.Name = shell.NewName()
		run := resident.Send(request, asked, sink.write)
		if finished(ctx, run) {
			r.rest(resident)
			if sink.streams[shell.Stdout].Len() > maxCollected {
				return Result{}, fmt.Errorf("%s answered with more than %d MiB", r.Host.Alias, maxCollected>>20)
			}
			outcome := run.Outcome()
			return Result{Code: outcome.Code, Stdout: sink.streams[0].Bytes(), Stderr: sink.streams[1].Bytes(), outcome: outcome}, nil
		}
		resident.Channel.Close()
		run.Abandon()
		if ctx.Err() != nil {
			return Result{}, fmt.Errorf("%s: %w", r.Host.Alias, context.Cause(ctx))
		}
		if run.Unstarted {
			r.retire(asked)
			continue
		}
		if script.Repeatable && !sink.passed {
			continue
		}
		if closed(run.Started) {
			break
		}
		answer, err := r.query(ctx, run.Fence(), false)
		if err != nil || !answer.Noted || answer.Last == run.Name {
			break
		}
	}
	return Result{}, fmt.Errorf("%s: %w", r.Host.Alias, ErrLost)
}

// finished waits for a run, and reports whether it came to its end.
func finished(ctx context.Context, run *shell.Run) bool {
	if await(ctx, run, nil); !closed(run.Started) {
		return false
	}
	defer run.Shell.Channel.Conn.Expect(link.Patient)()
	select {
	case <-run.Done():
	case <-run.Broken:
	case <-ctx.Done():
	}
	return closed(run.Done())
}

type collector struct {
	streams [2]bytes.Buffer
	direct  io.Writer
	passed  bool // direct has had some output, so a second try would repeat it
}

func (c *collector) write(stream int, data []byte) {
	switch {
	case stream == shell.Stdout && c.direct != nil:
		c.passed = true
		_, _ = c.direct.Write(data) // The shell must be read to its end whatever the writer says.
	case c.streams[stream].Len() <= [2]int{maxCollected, maxStderr}[stream]:
		c.streams[stream].Write(data)
	}
}

// query runs one of the shell package's own scripts, all of which can be repeated.
func (r *Remote) query(ctx context.Context, query shell.Query, sudo bool) (*shell.Answer, error) {
	_, err := r.Run(ctx, Script{Text: query.Script, Stdout: query, Sudo: sudo, Repeatable: true, urgent: true})
	return query.Answer, err
}
