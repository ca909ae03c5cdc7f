// Package audit keeps the record of what was done: one JSON line before each
// action, and one with its outcome. docs/security.md describes the format.
package audit

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	format = 1
	// maxText bounds each field that a caller wrote.
	maxText = 4096
	// briefText does so in a fleet's further lines, or a few calls could push all else out of the log.
	briefText = 200
)

// The values of Entry.Event.
const (
	Start   = "start"
	End     = "end"
	Refused = "refused"
	Asked   = "asked"
	Trust   = "trust"
)

// Entry is one line. It holds no file content, standard input or keystrokes.
type Entry struct {
	Format  int       `json:"format"`
	Time    time.Time `json:"time"`
	ID      string    `json:"id"` // the same in an action's lines
	Event   string    `json:"event"`
	Tool    string    `json:"tool"`
	Host    string    `json:"host,omitempty"`
	User    string    `json:"user,omitempty"`
	Session string    `json:"session,omitempty"`
	Task    string    `json:"task,omitempty"`
	Sudo    bool      `json:"sudo,omitempty"`
	Paths   []string  `json:"paths,omitempty"`
	Command string    `json:"command,omitempty"`
	SHA256  string    `json:"sha256,omitempty"` // of the whole command
	Outcome string    `json:"outcome,omitempty"`

	Brief bool `json:"-"` // an earlier line has the texts in full
}

// SetCommand records a command with its hash, which covers what a line has no room for.
func (e *Entry) SetCommand(command string) {
	e.Command, e.SHA256 = command, fmt.Sprintf("%x", sha256.Sum256([]byte(command)))
}

func (e Entry) shortened() Entry {
	e.Paths = slices.Clone(e.Paths)
	texts := []*string{&e.Host, &e.Session, &e.Task, &e.Command}
	for i := range e.Paths {
		texts = append(texts, &e.Paths[i])
	}
	limit := maxText
	if e.Brief {
		limit = briefText
	}
	for _, text := range texts {
		*text = strings.ToValidUTF8((*text)[:min(len(*text), limit)], "")
	}
	return e
}

// Log is the path of an audit file.
type Log string

// Write appends entries in one write, so that lines from several processes never mix.
func (l Log) Write(entries ...Entry) error {
	var lines []byte
	for _, entry := range entries {
		entry.Format, entry.Time = format, time.Now().UTC()
		line, err := json.Marshal(entry.shortened())
		if err != nil {
			return err
		}
		lines = append(append(lines, line...), '\n')
	}
	return l.append(lines)
}
