package sshpool

import (
	"fmt"
	"time"
)

// State is where a Job stands.
type State int

// The states of a Job. Lost may pass, or be the last that can be known.
const (
	Queued State = iota
	Running
	Lost
	Exited
	Killed
	Cancelled
	Failed
	Done
)

func (s State) String() string {
	return [...]string{"queued", "running", "lost", "exited", "killed", "cancelled", "failed", "done"}[s]
}

// Status is a Job's state, and what goes with it.
type Status struct {
	State          State
	Started, Ended time.Time
	Code           int    // when Exited
	Signal         string // when Killed, as "SIGKILL"
	Summary        string // when Done
	Ending         string // how its host says that it ended, while output is still to come
	Err            error  // why it Failed, is Lost, or was Killed unseen
	Done, Total    int64  // a transfer's bytes
	ByPerson       bool   // the person Cancelled it
	Survivors      []string
}

// Final reports whether the job has ended.
func (s Status) Final() bool { return !s.Ended.IsZero() }

// OK reports whether the job did what it was meant to.
func (s Status) OK() bool { return s.State == Done || s.State == Exited && s.Code == 0 }

// String returns the words with which a reply begins.
func (s Status) String() string {
	switch s.State {
	case Exited:
		return fmt.Sprint("exit ", s.Code)
	case Killed:
		return "killed " + s.Signal
	case Done:
		return "done " + s.Summary
	default:
		return s.State.String()
	}
}
