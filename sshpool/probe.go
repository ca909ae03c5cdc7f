package sshpool

import (
	"context"
	"errors"
	"fmt"

	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// probe finds out whether the host has a shell, and returns the one that
// answered. Only one caller tries, as each try would set off a forced command.
func (r *Remote) probe(ctx context.Context, urgent bool) (*shell.Resident, error) {
	if r.plain {
		return nil, fmt.Errorf("%s is a --plain-host: %w", r.Host.Alias, ErrNoShell)
	}
	if known := r.know(nil); known.hasShell {
		return nil, nil
	}
	if _, err := r.link.Conn(ctx); err != nil {
		return nil, err
	}
	release, err := hold(ctx, r.probing)
	if err != nil {
		return nil, fmt.Errorf("%s: still logging in: %w", r.Host.Alias, err)
	}
	defer release()
	if known := r.know(nil); known.hasShell || known.noShell != nil {
		return nil, known.noShell
	}
	ch, err := r.link.Open(ctx, urgent)
	if err != nil {
		return nil, err
	}
	if shell.Foreign(ch.Conn) {
		ch.Close()
		return nil, r.lacksShell(fmt.Sprintf("its server is %s", ch.Conn.ServerVersion()))
	}
	resident, err := shell.StartResident(ch, false, r.link.Notify)
	var silence *shell.SilenceError
	switch silent := errors.As(err, &silence); {
	case err != nil && (!silent || silence.Passing) && r.hadShell():
		return nil, nil // The caller goes on to open another.
	case silent:
		ch.Close()
		return nil, &noShellError{r.lacksShell(silence.Error()), silence}
	case err != nil:
		return nil, fmt.Errorf("%s: %w during login", r.Host.Alias, ErrLost)
	}
	r.know(func(known *learned) { known.hasShell = true })
	return resident, nil
}

func (r *Remote) hadShell() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.surveyed
}

func (r *Remote) lacksShell(why string) error {
	err := fmt.Errorf("%s: %w (%s)", r.Host.Alias, ErrNoShell, why)
	r.know(func(known *learned) { known.noShell = err })
	return err
}

// noShellError is ErrNoShell for the call that found it out, with what the host did.
type noShellError struct {
	error
	silence *shell.SilenceError
}

func (e *noShellError) Unwrap() error { return e.error }

// runsPlain reports whether err says that a host has no shell, and that finding it out set nothing off.
func runsPlain(err error) bool {
	first, found := errors.AsType[*noShellError](err)
	return errors.Is(err, ErrNoShell) && (!found || first.silence.Harmless)
}

// requireShell fails with ErrNoShell if the host has none.
func (r *Remote) requireShell(ctx context.Context) error {
	first, err := r.probe(ctx, false)
	if first != nil {
		r.link.Park(first.Channel, first)
	}
	return err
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
