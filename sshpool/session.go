package sshpool

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// Session is a queue of commands and the state that passes from each to the
// next. It holds no process, so "exit", a cancel or a broken link cannot end it.
type Session struct {
	Name   string
	Remote *Remote

	mu          sync.Mutex // guards the rest
	state       *shell.State
	queue       []*Job
	connectedAt time.Time // zero until it is open
	ended       bool
}

// SessionInfo describes a session.
type SessionInfo struct {
	Name        string
	Host        *hosts.Host
	Dir         string
	Status      string // "connected", "reconnecting" or "disconnected"
	ConnectedAt time.Time
}

// Info describes the session.
func (s *Session) Info() SessionInfo {
	status := "reconnecting" // at its next command
	if s.Remote.link.Connected() {
		status = "connected"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		status = "disconnected"
	}
	return SessionInfo{Name: s.Name, Host: s.Remote.Host, Dir: s.state.Dir, Status: status, ConnectedAt: s.connectedAt}
}

// HasBash reports whether the session's commands run under bash.
func (s *Session) HasBash() bool { return !s.current().Posix() }

// End closes the session. Its running command goes on, and queued ones never start.
func (s *Session) End() (running *Job, dropped int) {
	s.mu.Lock()
	s.ended = true
	s.mu.Unlock()
	for _, job := range s.Jobs() {
		if job.withdraw() {
			dropped++
		} else {
			running = job
		}
	}
	s.Remote.pool.changed()
	return running, dropped
}

func (s *Session) hasEnded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended
}

// Jobs returns the running command, then the queued ones.
func (s *Session) Jobs() []*Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = slices.DeleteFunc(s.queue, func(job *Job) bool { return job.Status().Final() })
	return slices.Clone(s.queue)
}

func (s *Session) enqueue(job *Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, job)
}

func (s *Session) dequeue(job *Job) {
	s.mu.Lock()
	s.queue = slices.DeleteFunc(s.queue, func(queued *Job) bool { return queued == job })
	s.mu.Unlock()
	job.update(func() { job.outOfQueue = true })
}

// awaitTurn waits for each job ahead of this one. Only the next in line watches
// the running one, and so wakes at its output.
func (s *Session) awaitTurn(job *Job) error {
	for job.ctx.Err() == nil {
		ahead := s.ahead(job)
		if ahead == nil {
			return nil
		}
		stop := ahead.Watch()
		ahead.await(job.ctx, func() bool { return ahead.status.Final() || ahead.outOfQueue })
		stop()
	}
	return context.Cause(job.ctx)
}

// ahead returns the last unfinished job before this one, or nil.
func (s *Session) ahead(job *Job) *Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	for place := slices.Index(s.queue, job); place > 0; place-- {
		if before := s.queue[place-1]; !before.Status().Final() {
			return before
		}
		s.queue = slices.Delete(s.queue, place-1, place)
	}
	return nil
}

func (s *Session) current() *shell.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// advance takes the state in which a command ended.
func (s *Session) advance(job *Job, reported *shell.State, exec Exec) {
	if reported == nil {
		job.note("no report of its state came back, as after exec, a kill or a broken link, so the session keeps the state from before this command")
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if exec.Dir != "" {
		reported = reported.In(s.state.Dir)
	}
	s.state = s.state.Next(reported, exec.Command)
}

func (s *Session) goHome() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = s.state.In("")
}

func (s *Session) forgetAllButDir() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = &shell.State{Dir: s.state.Dir}
}
