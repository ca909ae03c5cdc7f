package sshpool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/output"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

var sftpOnly = regexp.MustCompile(`(?i)sftp connections only`)

// runPlain sends the command as it is, in an ordinary exec request. An empty
// one on a terminal opens the host's own prompt.
func (c *command) runPlain() error {
	if err := c.remote.know(nil).noShell; err != nil && sftpOnly.MatchString(err.Error()) {
		return c.errSFTPOnly()
	}
	ch, err := c.openOwn(c.Kind == Terminal)
	if err != nil {
		return err
	}
	defer ch.Close()
	kind := "exec"
	if c.exec.Command == "" {
		kind = "shell"
	}
	if err := ch.Start(kind, c.exec.Command, true); errors.Is(err, ErrRefused) {
		return fmt.Errorf("%w. If it is an appliance, open its own prompt with tty and an empty command, then use ssh_send_input", err)
	}
	write := func(data []byte) { c.write(shell.Stdout, data) }
	if c.Kind == Terminal {
		terminal := c.attachTerminal(ch)
		defer terminal.screen.Close()
		write = terminal.write
	}
	hungUp := make(chan struct{})
	hangUp := sync.OnceFunc(func() { close(hungUp) })
	c.update(func() {
		c.stop = func(context.Context) (bool, []string, error) {
			ch.Signal(ssh.SIGTERM)
			select {
			case <-ch.Exited():
			case <-time.After(time.Second):
				ch.Signal(ssh.SIGKILL)
			}
			c.note("its channel is closed, but without a shell there is no way to check that its processes are gone")
			hangUp()
			return true, nil, nil
		}
	})
	c.setState(Running, nil)
	go func() {
		// If these fail, the channel has ended, and its reader sees that.
		_, _ = io.WriteString(ch, c.exec.Stdin)
		if c.Kind != Terminal {
			_ = ch.CloseWrite()
		}
	}()
	c.finishWith(ch, hungUp, func() {
		var reading sync.WaitGroup
		reading.Go(func() { _, _ = io.Copy(LogWriter{c.Job, shell.Stderr}, ch.Stderr()) })
		_, _ = io.Copy(writerFunc(write), ch)
		reading.Wait()
	})
	return nil
}

type writerFunc func(data []byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

// openOwn opens a channel for a command that does not run in a resident shell.
func (c *command) openOwn(terminal bool) (*link.Channel, error) {
	ch, err := c.remote.openChannel(c.ctx, terminal)
	if err == nil && !c.commit() {
		ch.Close()
		return nil, errCancelled
	}
	return ch, err
}

func (r *Remote) openChannel(ctx context.Context, terminal bool) (*link.Channel, error) {
	ch, err := r.link.Open(ctx, false)
	if err == nil && terminal {
		if err := ch.Terminal(output.Columns, output.Rows); err != nil {
			ch.Close()
			return nil, fmt.Errorf("%w, so there is no terminal. Run the command without tty", err)
		}
	}
	return ch, err
}

// finishWith reads a channel of the command's own, and ends the job as its program ends.
func (c *command) finishWith(ch *link.Channel, hungUp <-chan struct{}, read func()) {
	defer ch.Conn.Tie()()
	c.settled()
	stop := ch.Conn.Expect(link.Patient)
	defer stop()
	done := make(chan struct{})
	go func() { read(); close(done) }()
	for detached := c.detached; !closed(ch.Exited()) && !closed(hungUp); {
		select {
		case <-detached:
			// From here on, keepalives watch the link.
			stop()
			detached = nil
		case <-ch.Exited():
		case <-hungUp:
		}
	}
	c.finished = true
	if closed(hungUp) {
		c.finish(Status{State: Cancelled})
		return
	}
	if !ch.Drain(done) {
		c.note("something that it started still holds its output, and what that prints later is not shown")
	}
	if err := c.refusal(c.refused()); err != nil {
		c.fail(err)
		return
	}
	c.finish(exitStatus(ch))
}

func exitStatus(ch *link.Channel) Status {
	switch exit := ch.Exit(); {
	case exit.Signal != "":
		return Status{State: Killed, Signal: "SIG" + output.CleanLine([]byte(exit.Signal))}
	case exit.Known:
		return Status{State: Exited, Code: exit.Code}
	case ch.Broke():
		return Status{State: Lost, Err: errors.New("the connection broke, and this job was tied to it, so its outcome cannot be known")}
	default:
		return Status{State: Done, Summary: "(the host closed the channel, and gave no exit code)"}
	}
}

// showForced reports what a host did in place of starting a shell. The command
// is not sent after all, as that would set the same thing off again.
func (c *command) showForced(silence *shell.SilenceError) error {
	if sftpOnly.Match(silence.Stdout) || sftpOnly.Match(silence.Stderr) {
		return c.errSFTPOnly()
	}
	const advice = "From now on, commands go to this host as they are; --plain-host does so from the start"
	if !silence.Exit.Known || silence.Exit.Signal != "" {
		return fmt.Errorf("%s: %w, so the command was not sent. A start-up file may hang. %s", c.Host.Alias, silence, advice)
	}
	c.write(shell.Stdout, silence.Stdout)
	c.write(shell.Stderr, silence.Stderr)
	c.note("the host ran something of its own in place of a shell, such as a forced command, and this is its result: your command was not sent. %s", advice)
	c.finish(Status{State: Exited, Code: silence.Exit.Code})
	return nil
}

func (c *command) errSFTPOnly() error {
	return fmt.Errorf("%s: this account allows SFTP only, so it runs no commands. The file and transfer tools work", c.Host.Alias)
}
