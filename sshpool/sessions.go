package sshpool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// MaxSessions bounds the sessions, ended ones included.
const MaxSessions = 1000

// Connect opens a session in a directory.
func (p *Pool) Connect(ctx context.Context, name string, remote *Remote, dir string) (*Session, error) {
	session := &Session{Name: name, Remote: remote, state: &shell.State{}}
	if err := p.claim(session); err != nil {
		return nil, err
	}
	defer p.changed()
	result, err := remote.Run(ctx, Script{Text: ":", Repeatable: true, Stdout: io.Discard, dir: dir, save: true})
	switch {
	case errors.Is(err, ErrNoShell):
		err = fmt.Errorf("%w. A session needs one: use ssh_exec with host, or with tty for the host's own prompt", err)
	case err == nil && result.outcome.Refused != "":
		err = badDir(remote.Host.Alias, dir)
	case err == nil && result.outcome.State == nil:
		err = fmt.Errorf("%s: its shell could not report its state: %s", remote.Host.Alias, oneLine(result.Stderr))
	}
	if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.sessions, name)
		return nil, err
	}
	session.mu.Lock()
	defer session.mu.Unlock()
	session.state, session.connectedAt = session.state.Next(result.outcome.State, ""), time.Now()
	return session, nil
}

func (p *Pool) claim(session *Session) error {
	name := session.Name
	if utf8.RuneCountInString(name) > 100 || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) || strings.Trim(name, "./ ") == "" {
		return fmt.Errorf("%.120q cannot name a session: use up to 100 printable characters", name)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.sessions) >= MaxSessions {
		maps.DeleteFunc(p.sessions, func(_ string, old *Session) bool { return old.hasEnded() })
	}
	if old := p.sessions[name]; old != nil && !old.hasEnded() {
		return fmt.Errorf("the session name %q is in use, on %s. Use that session, choose another name, or end it with ssh_disconnect", name, old.Remote.Host.Alias)
	}
	if len(p.sessions) >= MaxSessions {
		return fmt.Errorf("%d sessions are open, which is the limit. End some with ssh_disconnect", MaxSessions)
	}
	p.sessions[name] = session
	return nil
}

// Session returns the open session with a name, or nil.
func (p *Pool) Session(name string) *Session {
	p.mu.Lock()
	session := p.sessions[name]
	p.mu.Unlock()
	if session == nil || session.hasEnded() || session.Info().ConnectedAt.IsZero() {
		return nil
	}
	return session
}

// Sessions describes the sessions, by name. One that has ended stays until Forget.
func (p *Pool) Sessions() []SessionInfo {
	p.mu.Lock()
	sessions := slices.Collect(maps.Values(p.sessions))
	p.mu.Unlock()
	var infos []SessionInfo
	for _, session := range sessions {
		if info := session.Info(); !info.ConnectedAt.IsZero() {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b SessionInfo) int { return strings.Compare(a.Name, b.Name) })
	return infos
}

// Forget removes a session that has ended from the list.
func (p *Pool) Forget(name string) error {
	defer p.changed()
	p.mu.Lock()
	defer p.mu.Unlock()
	if session := p.sessions[name]; session != nil && !session.hasEnded() {
		return fmt.Errorf("session %q is still open", name)
	}
	delete(p.sessions, name)
	return nil
}
