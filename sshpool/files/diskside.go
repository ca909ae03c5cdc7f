package files

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A disk is a file system that takes one call at a time: the local one, or SFTP.
type disk interface {
	// find resolves p and says what kind of place it is.
	find(p string) (place, error)
	// explain marks the errors of a broken link, and gives vague ones a cause.
	explain(p string, err error) error
	list(ctx context.Context, dir string) ([]fs.FileInfo, error)
	open(p string, flag int) (file, error)
	mkdirPrivate(p string) error

	Lstat(p string) (fs.FileInfo, error)
	Readlink(p string) (string, error)
	MkdirAll(p string) error
	Symlink(target, p string) error
	Rename(from, to string) error
	Remove(p string) error
	Chmod(p string, mode fs.FileMode) error
	Chown(p string, uid, gid int) error
	Chtimes(p string, atime, mtime time.Time) error
}

type file interface {
	io.ReadWriteSeeker
	io.Closer
	Chmod(fs.FileMode) error
	Truncate(int64) error
}

// A diskSide makes a side of a disk, by keeping width calls in flight.
type diskSide struct {
	disk
	width int
}

func entryOf(info fs.FileInfo) entry {
	owner, _ := identity(info)
	return entry{name: info.Name(), mode: info.Mode(), size: info.Size(), mtime: info.ModTime(), owner: owner}
}

func (d *diskSide) locate(_ context.Context, p, inside string, _ *prefetch) (place, error) {
	at, err := d.find(p)
	if err == nil && inside != "" && at.entry != nil && at.entry.mode.IsDir() {
		at, err = d.find(path.Join(at.path, inside))
	}
	return at, d.explain(p, err)
}

// inParallel calls do for 0 to n-1, until one call fails.
func (d *diskSide) inParallel(ctx context.Context, n int, do func(i int) error) error {
	group, live := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(n, d.width) {
		group.Go(func() error {
			for live.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= n {
					return nil
				}
				if err := do(i); err != nil {
					return err
				}
			}
			return linkError{live.Err()}
		})
	}
	return group.Wait()
}

func (d *diskSide) readDir(ctx context.Context, dir string, _ *prefetch) ([]entry, error) {
	infos, err := d.list(ctx, dir)
	if err != nil {
		return nil, d.explain(dir, err)
	}
	entries := make([]entry, len(infos))
	var symlinks []*entry
	for i, info := range infos {
		if entries[i] = entryOf(info); info.Mode().Type() == fs.ModeSymlink {
			symlinks = append(symlinks, &entries[i])
		}
	}
	return entries, d.inParallel(ctx, len(symlinks), func(i int) (err error) {
		symlinks[i].link, err = d.Readlink(path.Join(dir, symlinks[i].name))
		return d.explain(dir, err)
	})
}

func (d *diskSide) stat(ctx context.Context, paths []string) (map[string]entry, error) {
	infos := make([]fs.FileInfo, len(paths))
	err := d.inParallel(ctx, len(paths), func(i int) error {
		info, err := d.Lstat(paths[i])
		if err == nil {
			infos[i] = info
		} else if err = d.explain(paths[i], err); isLinkError(err) {
			return err
		}
		return nil
	})
	found := make(map[string]entry, len(paths))
	for i, info := range infos {
		if info != nil {
			found[paths[i]] = entryOf(info)
		}
	}
	return found, err
}

// with opens p at an offset for the length of use.
func (d *diskSide) with(p string, flag int, offset int64, use func(file) error) error {
	f, err := d.open(p, flag)
	if err != nil {
		return d.explain(p, err)
	}
	if offset > 0 {
		_, err = f.Seek(offset, io.SeekStart)
	}
	if err == nil {
		err = use(f)
	}
	if closed := f.Close(); err == nil {
		err = closed
	}
	return d.explain(p, err)
}

func (d *diskSide) read(_ context.Context, p string, at span, use func(io.Reader) error) error {
	return d.with(p, os.O_RDONLY, at.offset, func(f file) error { return use(f) })
}

func (d *diskSide) write(_ context.Context, p string, at span, r io.Reader) error {
	return d.with(p, os.O_WRONLY|os.O_CREATE, at.offset, func(f file) error { return copyExactly(f, r, at.size) })
}

// put stages a whole file with its mode and time.
func (d *diskSide) put(it *item, r io.Reader) error {
	err := d.with(it.staged, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0, func(f file) error {
		if err := copyExactly(f, r, it.size); err != nil {
			return err
		}
		return f.Chmod(it.mode)
	})
	if err != nil {
		return err
	}
	return d.Chtimes(it.staged, it.mtime, it.mtime)
}
