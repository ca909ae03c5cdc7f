package sshpool

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/output"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// maxTitle bounds how much of a script a Job remembers.
const maxTitle = 4 << 10

// setsState finds a script whose last step is to change its shell, as if for a later command.
var setsState = regexp.MustCompile(`(^|[;&\n]) *((cd|pushd|export|source|\.) [^;&|\n]*|\w+=\S*)[;\s]*$`)

// Exec describes a command.
type Exec struct {
	Command    string
	Dir        string
	Stdin      string
	Background bool
	TTY        bool
	Sudo       bool
	Fleet      *Fleet // nil unless the call runs on several hosts
	Place      int    // in the Fleet
}

// command carries a Job from its queue to its end.
type command struct {
	*Job
	exec      Exec
	session   *Session
	request   shell.Request
	capture   *shell.Capture
	settled   func() // closes recorded
	finished  bool
	awaitTurn func() error // in its fleet
}

// Exec starts a command, and returns at once. In a session, commands run in
// the order of these calls.
func (p *Pool) Exec(target Target, exec Exec) *Job {
	kind := Command
	if exec.TTY {
		kind = Terminal
	}
	c := newCommand(p.newJob(target, kind, output.Shorten(exec.Command, maxTitle), shell.NewName()))
	c.exec, c.session = exec, target.Session
	c.request = shell.Request{Name: c.name, Script: exec.Command, Stdin: exec.Stdin, Dir: exec.Dir, Background: exec.Background}
	// The hosts of a fleet may share a machine, as containers do.
	c.request.Unhurried = exec.Fleet != nil
	if c.session != nil {
		c.session.enqueue(c.Job)
	}
	if exec.Fleet != nil {
		c.awaitTurn = exec.Fleet.join(c)
	}
	return p.launch(c.Job, c.run)
}

func newCommand(job *Job) *command {
	return &command{Job: job, settled: sync.OnceFunc(func() { close(job.recorded) })}
}

func (c *command) run() {
	err := c.prepare()
	switch {
	case err != nil:
	case c.Kind == Terminal:
		err = c.runTerminal()
	case c.exec.Sudo && c.request.Sudo != nil && c.remote.needsTerminal():
		c.note("sudo demands a terminal here, so the two streams are joined, and the command ends if the connection or sshmcp does")
		err = c.runTerminal()
	default:
		err = c.runResident()
	}
	var first *noShellError
	switch {
	case errors.As(err, &first) && !first.silence.Harmless:
		err = c.showForced(first.silence)
	case errors.Is(err, ErrNoShell) && c.session == nil && !c.exec.Sudo && c.exec.Dir == "":
		err = c.runPlain()
	case errors.Is(err, ErrNoShell):
		err = fmt.Errorf("%w. Nothing ran, as cwd, sudo and sessions need one", err)
	case errors.Is(err, ErrLost) && !c.Sent():
		err = fmt.Errorf("%w; nothing ran", err)
	}
	if err != nil && !c.finished {
		c.fail(err)
	}
}

// prepare waits for the command's turn, and completes its request.
func (c *command) prepare() error {
	if c.awaitTurn != nil {
		if err := c.awaitTurn(); err != nil {
			return err
		}
	}
	if c.session != nil {
		if err := c.session.awaitTurn(c.Job); err != nil {
			return err
		}
		c.request.State = c.session.current()
		c.request.Save = !c.exec.Background && !c.exec.Sudo && !c.exec.TTY
		if !c.request.Save && setsState.MatchString(c.exec.Command) {
			c.note("with background, sudo or tty, the directory and variables that it sets do not stay in the session")
		}
		if c.exec.Background {
			c.session.dequeue(c.Job)
		}
	}
	c.update(func() { c.hasTurn = true })
	if c.exec.Sudo {
		access, err := c.remote.sudo(c.ctx)
		if err != nil {
			return err
		}
		c.request.Sudo = access.Sudo
	}
	c.request.Started = time.Now()
	return nil
}

// runResident sends the command to a resident shell, and to another only with
// proof that it did not start.
func (c *command) runResident() error {
	for range maxSends {
		resident, err := c.remote.resident(c.ctx, false)
		if err != nil {
			return err
		}
		if !c.commit() {
			c.remote.link.Park(resident.Channel, resident)
			return errCancelled
		}
		// Its ID is out, so the host must record it however soon it ends.
		c.request.Background = c.request.Background || closed(c.detached)
		run := resident.Send(c.request, c.request.Started, c.write)
		c.capture = run.Capture
		await(c.ctx, run, c.detached)
		unstarted, err := c.attend(run)
		if !unstarted {
			return err
		}
		c.uncommit()
	}
	return fmt.Errorf("%s: its shells keep ending before they start the command, so nothing ran. Run \"sshmcp check %[1]s\"", c.Host.Alias)
}

// attend stays with a command that was sent, until it ends or proves not to have started.
func (c *command) attend(run *shell.Run) (unstarted bool, err error) {
	if !closed(run.Started) {
		if c.ctx.Err() != nil {
			c.remote.leaveUnsettled(run)
			return false, context.Cause(c.ctx)
		}
		if run.Unstarted {
			c.remote.retire(c.request.Started)
			return true, nil
		}
		return c.recover(run)
	}
	c.remote.greeted(run.Shell)
	c.identify(run.Process, c.request.Sudo != nil)
	c.setState(Running, nil)

	c.listen(run)
	if closed(run.Done()) {
		if !run.Detached() && (!c.request.Background || closed(run.Tied) || run.Outcome().Refused != "" && c.request.Sudo == nil) {
			c.remote.rest(run.Shell)
			c.conclude(nil)
			return false, nil
		}
		// It ended while it was becoming a task, whose directory then needs its output.
		c.conclude(nil)
		select {
		case <-run.Broken:
		case <-c.remote.pool.ctx.Done():
		}
	}
	switch {
	case closed(run.Switched):
		c.remote.addSpare()
		return false, c.becomeTask(shell.Task{Facts: shell.Facts{Name: c.name}}, false)
	case c.finished:
		return false, nil
	default:
		return c.recover(run)
	}
}

// listen waits while the command's output comes over its channel.
func (c *command) listen(run *shell.Run) {
	conn := run.Shell.Channel.Conn
	stopExpecting, untie := conn.Expect(link.Patient), func() {}
	defer func() { stopExpecting(); untie() }()
	detach, tied := c.detached, run.Tied
	if c.request.Background {
		detach = nil
	}
	for {
		select {
		case <-detach:
			detach = nil
			run.Detach()
		case <-tied:
			stopExpecting()
			tied, untie = nil, conn.Tie()
			c.note("no directory on the host is writable, so this task is tied to the connection: its output and exit code are lost if that breaks")
			c.settled()
		case <-run.Done():
			return
		case <-run.Broken:
			return
		}
	}
}

// conclude finishes the job from its marks or, failing those, from the host's record.
func (c *command) conclude(fallback *Status) {
	c.finished = true
	outcome := c.capture.Outcome()
	if outcome.Refused == shell.RefusedState && (outcome.Code > 128 || fallback != nil || c.cancellation().asked) {
		outcome.Refused = "" // A signal ended the shell as it took up the state.
	}
	if c.request.Save && outcome.Refused == "" && !outcome.Unchanged {
		c.session.advance(c.Job, outcome.State, c.exec)
	}
	if err := c.refusal(outcome.Refused); err != nil {
		c.fail(err)
	} else if fallback != nil {
		c.finish(*fallback)
	} else {
		c.finish(Status{State: Exited, Code: outcome.Code})
	}
}

// refusal explains why the runner did not run the script, if it did not.
func (c *command) refusal(refused string) error {
	if c.exec.Sudo {
		said := c.Logs[shell.Stderr].Read(0, 300).Data
		if err := c.remote.checkSudo(refused, said); err != nil {
			return err
		}
	}
	switch refused {
	case "":
		return nil
	case shell.RefusedSessionDir:
		if c.session != nil {
			c.session.goHome()
			return fmt.Errorf("%s: the session's directory %q is gone, so nothing ran. The session is now in the home directory",
				c.Host.Alias, c.request.State.Dir)
		}
	case shell.RefusedState:
		if c.session != nil {
			c.session.forgetAllButDir()
			return fmt.Errorf("%s: the session's variables and functions make a shell exit, so nothing ran. They are dropped, and the directory is kept", c.Host.Alias)
		}
	case shell.RefusedDir:
		if c.exec.Dir != "" {
			return badDir(c.Host.Alias, c.exec.Dir)
		}
	}
	return fmt.Errorf("%s: the command did not run, as its %s was refused", c.Host.Alias, refused)
}

func badDir(host, dir string) error {
	return fmt.Errorf("%s: cannot enter cwd %q: it is missing, no directory, or closed to this account (~ is expanded, ~user is not). Nothing ran", host, dir)
}
