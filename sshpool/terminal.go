package sshpool

import (
	"context"
	"fmt"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/output"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// terminal is the terminal of a Job that has one.
type terminal struct {
	job     *Job
	channel *link.Channel
	screen  *output.Screen
	refused string // the Job's mutex guards it
}

func (c *command) attachTerminal(ch *link.Channel) *terminal {
	t := &terminal{job: c.Job, channel: ch, screen: output.NewScreen(ch)}
	c.update(func() { c.terminal = t })
	return t
}

func (t *terminal) write(data []byte) {
	t.screen.Write(data)
	t.job.write(shell.Stdout, data)
}

func (c *command) refused() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.terminal == nil {
		return ""
	}
	return c.terminal.refused
}

// runTerminal runs the command on a terminal, with the same shell and
// environment as any other.
func (c *command) runTerminal() error {
	if c.exec.Command == "" {
		if !c.remote.know(nil).hasShell && c.session == nil && c.exec.Dir == "" && !c.exec.Sudo {
			return c.runPlain()
		}
		c.request.Script = `exec "$SHELL" -l`
	}
	if err := c.remote.requireShell(c.ctx); err != nil {
		return err
	}
	ch, err := c.openOwn(true)
	if err != nil {
		return err
	}
	defer ch.Close()
	t := c.attachTerminal(ch)
	defer t.screen.Close()
	c.request.Background, c.request.Save, c.request.NoKeyboard = false, false, c.Kind != Terminal
	read, err := shell.Terminal{
		Text:    t.write,
		Refused: func(why string) { c.update(func() { t.refused = why }) },
		Ready: func(process shell.Process) {
			c.identify(process, c.request.Sudo != nil)
			c.setState(Running, nil)
		},
	}.Start(ch, c.request)
	if err != nil {
		return fmt.Errorf("%s: %w; nothing ran", c.Host.Alias, err)
	}
	c.finishWith(ch, nil, read)
	return nil
}

// runOnTerminal runs a request of our own for a sudo that demands a terminal.
// All its output is in the Result's Stderr.
func (r *Remote) runOnTerminal(ctx context.Context, request shell.Request) (result Result, err error) {
	ch, err := r.openChannel(ctx, true)
	if err != nil {
		return result, err
	}
	defer ch.Close()
	defer ch.Conn.Expect(link.Patient)()
	read, err := shell.Terminal{
		Text:    func(data []byte) { result.Stderr = append(result.Stderr, data...) },
		Refused: func(why string) { result.outcome.Refused = why },
		Ready:   func(shell.Process) {},
	}.Start(ch, request)
	if err != nil {
		return result, err
	}
	read()
	if ch.Broke() {
		return result, fmt.Errorf("%s: %w", r.Host.Alias, ErrLost)
	}
	result.Code = ch.Exit().Code
	return result, nil
}
