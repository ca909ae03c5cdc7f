package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/files/links"
)

// A localDisk reaches this machine's files through an os.Root at the place that
// it last found, so that no link leads out of it.
type localDisk struct {
	root    *os.Root
	base    string
	writing sync.Mutex
}

func (l *localDisk) find(p string) (place, error) {
	p, info, err := links.Local.Resolve(p)
	if err != nil {
		return place{}, err
	}
	at := place{path: p, owner: owner{os.Getuid(), os.Getgid()}}
	if info != nil {
		at.entry = new(entryOf(portable(info)))
	}
	l.close()
	for l.base = p; ; l.base = filepath.ToSlash(filepath.Dir(l.base)) {
		if info, err := os.Stat(l.base); err == nil && info.IsDir() || len(filepath.Dir(l.base)) >= len(l.base) {
			break
		}
	}
	l.root, err = os.OpenRoot(l.base)
	return at, err
}

func (l *localDisk) close() {
	if l.root != nil {
		_ = l.root.Close()
	}
}

// name returns p as the root knows it, or a name that the root refuses.
func (l *localDisk) name(p string) string {
	name := strings.TrimPrefix(strings.TrimPrefix(p, l.base), "/")
	switch {
	case !links.Within(p, l.base):
		return ".."
	case name == "":
		return "."
	case runtime.GOOS == "windows":
		// There a backslash, a colon or a final dot makes it the name of something else.
		if strings.ContainsAny(name, `\:`) || strings.Contains(name+"/", "./") || strings.Contains(name+"/", " /") {
			return ".."
		}
	}
	// The root would follow a link that stays inside it, and one that another
	// download has made since the walk could lead past the guard.
	for dir := path.Dir(p); len(dir) > len(l.base); dir = path.Dir(dir) {
		if isLink(dir) {
			return ".."
		}
	}
	return name
}

// target is name for a call that would follow a link at the end too.
func (l *localDisk) target(p string) string {
	if isLink(p) {
		return ".."
	}
	return l.name(p)
}

func isLink(p string) bool {
	info, err := os.Lstat(p)
	return err == nil && info.Mode().Type() == fs.ModeSymlink
}

func (l *localDisk) explain(_ string, err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return errFull
	}
	return err
}

func (l *localDisk) list(_ context.Context, dir string) ([]fs.FileInfo, error) {
	f, err := l.root.Open(l.target(dir))
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	var infos []fs.FileInfo
	for len(infos) <= maxEntries {
		some, err := f.Readdir(4096)
		for _, info := range some {
			infos = append(infos, portable(info))
		}
		if errors.Is(err, io.EOF) {
			return infos, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, errTooMany
}

func (l *localDisk) open(p string, flag int) (file, error) {
	// A file that has become a pipe since it was listed must not block.
	opened, err := l.root.OpenFile(l.target(p), flag|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	return localFile{opened, &l.writing}, nil
}

// A localFile takes turns with the others to write. Left to the kernel, the
// writers of one file's pieces would spin on its lock.
type localFile struct {
	*os.File
	turn *sync.Mutex
}

func (f localFile) Write(data []byte) (int, error) {
	f.turn.Lock()
	defer f.turn.Unlock()
	return f.File.Write(data)
}

func (l *localDisk) mkdirPrivate(p string) error { return l.root.MkdirAll(l.name(p), 0o700) }

func (l *localDisk) MkdirAll(p string) error {
	if links.Within(l.base, p) {
		return nil
	}
	return l.root.MkdirAll(l.name(p), 0o777)
}

func (l *localDisk) Lstat(p string) (fs.FileInfo, error)    { return l.root.Lstat(l.name(p)) }
func (l *localDisk) Readlink(p string) (string, error)      { return l.root.Readlink(l.name(p)) }
func (l *localDisk) Symlink(target, p string) error         { return l.root.Symlink(target, l.name(p)) }
func (l *localDisk) Rename(from, to string) error           { return l.root.Rename(l.name(from), l.name(to)) }
func (l *localDisk) Remove(p string) error                  { return l.root.Remove(l.name(p)) }
func (l *localDisk) Chmod(p string, mode fs.FileMode) error { return l.root.Chmod(l.target(p), mode) }
func (l *localDisk) Chown(p string, uid, gid int) error     { return l.root.Chown(l.target(p), uid, gid) }

func (l *localDisk) Chtimes(p string, atime, mtime time.Time) error {
	return l.root.Chtimes(l.target(p), atime, mtime)
}
