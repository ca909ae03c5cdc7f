package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Rotation is done here because every sshmcp of an account shares the file, and
// lumberjack, the usual library, works for only one process.

// When the file passes maxSize it gets the suffix ".1", and so on up to keptFiles.
const (
	maxSize   = 16 << 20
	keptFiles = 3
)

// Files names every file that the log may come to have.
func (l Log) Files() []string {
	if l == "" {
		return nil
	}
	files := []string{string(l), l.lockFile()}
	for n := range keptFiles {
		files = append(files, l.rotated(n+1))
	}
	return files
}

func (l Log) lockFile() string     { return string(l) + ".lock" }
func (l Log) rotated(n int) string { return fmt.Sprintf("%s.%d", l, n) }

func (l Log) append(lines []byte) error {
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
		if endsInHalfALine(file, info) {
			lines = append([]byte{'\n'}, lines...)
		}
		if info.Mode().Perm()&0o077 != 0 {
			_ = file.Chmod(0o600) // Only its owner can, and the record matters more.
		}
	}
	_, writeErr := file.Write(lines)
	if err = errors.Join(err, writeErr, file.Close()); err != nil || info.Size()+int64(len(lines)) < maxSize {
		return err
	}
	return l.rotate()
}

// endsInHalfALine finds what a full disk may have left. A fresh one could be a
// line that another process is writing just now.
func endsInHalfALine(file *os.File, info os.FileInfo) bool {
	last := []byte{'\n'}
	if time.Since(info.ModTime()) > time.Second {
		_, _ = file.ReadAt(last, max(0, info.Size()-1)) // An empty file has none.
	}
	return last[0] != '\n'
}

func (l Log) open() (*os.File, error) {
	return os.OpenFile(string(l), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
}

// rotate moves a full file aside. A process that still has it open only adds a line to it.
func (l Log) rotate() error {
	lock := flock.New(l.lockFile())
	if locked, err := lock.TryLock(); !locked {
		return err
	}
	defer lock.Close()
	if info, err := os.Stat(string(l)); err != nil || info.Size() < maxSize {
		return nil //nolint:nilerr // Another process has just done it.
	}
	for n := keptFiles - 1; n > 0; n-- {
		_ = os.Rename(l.rotated(n), l.rotated(n+1)) // It may not exist yet.
	}
	return os.Rename(string(l), l.rotated(1))
}
