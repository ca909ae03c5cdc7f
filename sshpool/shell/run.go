package shell

import "strings"

// Run is a command that was sent to a Resident. Each channel is closed when its event happens.
type Run struct {
	*Capture
	Shell *Resident
	Name  string
	// Process is complete once Started is closed.
	Process Process

	Started  chan struct{}
	Tied     chan struct{} // it cannot become a task, as no directory is writable
	Switched chan struct{} // it is a task, and all that it printed before has arrived
	Broken   chan struct{} // the shell has ended, or can no longer be heard
	// Once Broken is closed, Unstarted proves that the command never ran.
	Unstarted bool

	unhurried bool

	// The Resident's mutex guards these.
	started, tied, detached bool
	switched                [2]bool
}

// mark takes the supervisor's news of the command. It needs the Resident's mutex.
func (r *Run) mark(stream int, kind, value string) {
	switch {
	case kind == "started" && !r.started:
		r.started = true
		r.Process.PID, r.Process.Born, _ = strings.Cut(value, " ")
		close(r.Started)
	case kind == "tied" && !r.tied:
		r.tied = true
		close(r.Tied)
	case kind == "switched" && !r.switched[stream]:
		if r.switched[stream] = true; r.switched[Stdout] && r.switched[Stderr] {
			close(r.Switched)
			r.Shell.end()
		}
	}
}

// becomingTask needs the Resident's mutex.
func (r *Run) becomingTask() bool { return r.detached && !r.tied }

// Detach ends the shell's input, which makes the command a task.
func (r *Run) Detach() {
	s := r.Shell
	s.mu.Lock()
	defer s.mu.Unlock()
	if !r.detached {
		r.detached = true
		s.send(func() { _ = s.Channel.CloseWrite() })
	}
}

// Detached reports whether Detach was called.
func (r *Run) Detached() bool {
	r.Shell.mu.Lock()
	defer r.Shell.mu.Unlock()
	return r.detached
}
