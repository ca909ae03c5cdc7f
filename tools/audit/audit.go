// Package audit keeps the record of what was done: one JSON line before each
// action, and one with its outcome. docs/security.md describes the format.
package audit

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	// Format is the version in each line.
	Format     = 1
	maxCommand = 4096
	// When the file passes maxSize it gets the suffix ".1", and so on up to keptFiles.
	maxSize   = 16 << 20
	keptFiles = 3
)

// Entry is one line. It holds no file content, standard input or keystrokes.
type Entry struct {
	Format  int       `json:"format"`
	Time    time.Time `json:"time"`
	ID      string    `json:"id"`    // the same in an action's lines
	Event   string    `json:"event"` // "start", "end" or "refused"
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
}

// SetCommand records the start of a command, and the hash of all of it.
func (e *Entry) SetCommand(command string) {
	e.Command = strings.ToValidUTF8(command[:min(len(command), maxCommand)], "")
	e.SHA256 = fmt.Sprintf("%x", sha256.Sum256([]byte(command)))
}

// Log is the path of an audit file. The empty Log records nothing.
type Log string

// Write appends entries in one write, so that lines from several processes never mix.
func (l Log) Write(entries ...Entry) error {
	if l == "" {
		return nil
	}
	var lines []byte
	for _, entry := range entries {
		entry.Format, entry.Time = Format, time.Now().UTC()
		line, err := json.Marshal(entry)
		if err != nil {
			return err
		}
		lines = append(append(lines, line...), '\n')
	}
	file, err := l.open()
	if errors.Is(err, os.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(string(l)), 0o700); err == nil {
			file, err = l.open()
		}
	}
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		// A full disk may have left half a line.
		last := []byte{'\n'}
		if _, _ = file.ReadAt(last, max(0, info.Size()-1)); last[0] != '\n' && torn(file) {
			lines = append([]byte{'\n'}, lines...)
		}
		if info.Mode().Perm()&0o077 != 0 {
			_ = file.Chmod(0o600) // Only its owner can, and the record matters more.
		}
	}
	_, writeErr := file.Write(lines)
	if err = errors.Join(err, writeErr, file.Close()); err != nil || info.Size() < maxSize {
		return err
	}
	return l.rotate()
}

// torn tells half a line from one that another process is writing just now.
func torn(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && time.Since(info.ModTime()) > time.Second
}

func (l Log) open() (*os.File, error) {
	return os.OpenFile(string(l), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
}

// rotate moves a full file aside. A process that still has it open only adds a line to it.
func (l Log) rotate() error {
	lock := flock.New(string(l) + ".lock")
	if locked, err := lock.TryLock(); !locked {
		return err
	}
	defer lock.Close()
	if info, err := os.Stat(string(l)); err != nil || info.Size() < maxSize {
		return nil //nolint:nilerr // Another process has just done it.
	}
	for n := keptFiles - 1; n > 0; n-- {
		_ = os.Rename(fmt.Sprintf("%s.%d", l, n), fmt.Sprintf("%s.%d", l, n+1)) // It may not exist yet.
	}
	return os.Rename(string(l), string(l)+".1")
}
