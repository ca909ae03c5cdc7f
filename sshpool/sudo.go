package sshpool

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool/ask"
	"github.com/sshmcp/sshmcp/sshpool/output"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// sudoAccess is a way to root that has been seen to work.
type sudoAccess struct {
	*shell.Sudo   // nil if the account is root
	needsTerminal bool
}

// What sudo and sudo-rs say.
var (
	wantsTerminal = regexp.MustCompile(`(?i)must have a tty|no tty present`)
	notPermitted  = regexp.MustCompile(`(?i)not in the sudoers|not allowed to|may not run sudo|afraid I can't`)
)

func (r *Remote) sudoQuestion() ask.Question {
	return ask.Question{Host: r.Host.Name, Prompt: fmt.Sprintf("[sudo] password for %s on %s (%s):", r.Host.User, r.Host.Name, r.Host.Address())}
}

// sudo finds out how the account becomes root, and asks the person if that
// takes a password. The question stays open when ctx ends.
func (r *Remote) sudo(ctx context.Context) (*sudoAccess, error) {
	if access := r.know(nil).sudo; access != nil {
		return access, nil
	}
	r.mu.Lock()
	if r.sudoing == nil {
		attempt := &sudoAttempt{done: make(chan struct{})}
		r.sudoing = attempt
		go func() {
			attempt.access, attempt.err = r.findSudo(r.pool.ctx)
			r.know(func(known *learned) { known.sudo, r.sudoing = attempt.access, nil })
			close(attempt.done)
		}()
	}
	attempt := r.sudoing
	r.mu.Unlock()
	select {
	case <-attempt.done:
		return attempt.access, attempt.err
	case <-ctx.Done():
		return nil, fmt.Errorf("%s: still waiting for sudo: %w", r.Host.Alias, context.Cause(ctx))
	}
}

// sudoAttempt is shared by concurrent calls, so that a wrong password counts once.
type sudoAttempt struct {
	done   chan struct{}
	access *sudoAccess
	err    error
}

func (r *Remote) findSudo(ctx context.Context) (*sudoAccess, error) {
	if result, err := r.Run(ctx, Script{Text: "id -u", Repeatable: true, urgent: true}); err != nil {
		return nil, fmt.Errorf("cannot use sudo: %w", err)
	} else if string(result.Stdout) == "0\n" {
		return &sudoAccess{}, nil
	}
	access := &sudoAccess{Sudo: &shell.Sudo{}}
	for {
		said, refused, err := r.trySudo(ctx, access)
		switch {
		case err != nil:
			return nil, err
		case refused == "":
			if access.Password != "" {
				access.Turn = shell.NewName()
			}
			return access, nil
		case wantsTerminal.MatchString(said) && !access.needsTerminal:
			access.needsTerminal = true
		case refused == shell.RefusedNoSudo || notPermitted.MatchString(said) || access.Password != "":
			return nil, r.sudoRefusal(refused, said)
		default:
			password, err := r.pool.Person.Remembered(ctx, r.sudoQuestion())
			if err != nil {
				return nil, fmt.Errorf("%s: sudo needs a password, and nothing ran: %w", r.Host.Alias, err)
			}
			if password == "" || strings.ContainsAny(password, "\r\n\x00") {
				return nil, r.sudoRefusal(refused, "it is empty, or more than one line")
			}
			access.Password = password
		}
	}
}

// sudoRefusal names the cause, and forgets the password if that may be it.
func (r *Remote) sudoRefusal(refused, said string) error {
	switch {
	case refused == shell.RefusedNoSudo:
		return fmt.Errorf("%s has no sudo in the usual places. Log in as root, as in root@%s", r.Host.Alias, r.Host.Name)
	case notPermitted.MatchString(said):
		return fmt.Errorf("%s: sudo does not let %s run a shell as root (%s), so nothing ran. If it allows single commands, write \"sudo -n COMMAND\" in the command",
			r.Host.Alias, r.Host.User, said)
	case strings.Contains(said, "must have a tty"):
		return fmt.Errorf("%s: sudo now demands a terminal (%s), so nothing ran. The next command gets one", r.Host.Alias, said)
	}
	r.pool.Person.Forget(r.sudoQuestion())
	return fmt.Errorf("%s: sudo did not accept the password (%s), so nothing ran. It is forgotten; the next call asks the person again", r.Host.Alias, said)
}

// trySudo runs an empty script as root, and returns what sudo said if it refused.
func (r *Remote) trySudo(ctx context.Context, access *sudoAccess) (said, refused string, err error) {
	request := shell.Request{Script: ":", Sudo: access.Sudo}
	var result Result
	if access.needsTerminal {
		result, err = r.runOnTerminal(ctx, request)
	} else {
		result, err = r.runRequest(ctx, request, Script{urgent: true})
	}
	if refused, said, _ = strings.Cut(result.outcome.Refused, " "); refused == "" && result.Code != 0 {
		refused, said = shell.RefusedSudo, string(result.Stderr)
	}
	return oneLine([]byte(said)), refused, err
}

// recheckSudo fails if a way to root has stopped working.
func (r *Remote) recheckSudo(ctx context.Context, access *sudoAccess) error {
	said, refused, err := r.trySudo(ctx, access)
	if err != nil || refused == "" {
		return err
	}
	return r.checkSudo(refused+" "+said, nil)
}

// checkSudo notices that a way to root has stopped working. Then nothing has run.
func (r *Remote) checkSudo(refused string, stderr []byte) error {
	refused, said, _ := strings.Cut(refused, " ")
	failed := refused == shell.RefusedSudo || refused == shell.RefusedNoSudo
	if failed || bytes.HasPrefix(stderr, []byte("sudo")) && !bytes.Contains(stderr, []byte("unable to resolve")) {
		r.know(func(known *learned) { known.sudo = nil })
	}
	if !failed {
		return nil
	}
	return r.sudoRefusal(refused, oneLine([]byte(said)))
}

func oneLine(text []byte) string {
	return fmt.Sprintf("%.300s", strings.Join(strings.Fields(output.CleanLine(bytes.Join(bytes.Fields(text), []byte(" ")))), " "))
}

func (r *Remote) needsTerminal() bool {
	access := r.know(nil).sudo
	return access != nil && access.needsTerminal
}

// AwaitsSudo reports whether calls with sudo are waiting to learn how it works here.
func (r *Remote) AwaitsSudo() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sudoing != nil
}
