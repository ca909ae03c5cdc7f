package files

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"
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

func (d *diskSide) locate(_ context.Context, p, inside string, _ *prefetch) (place, error) {
	at, err := d.find(p)
	if err == nil && inside != "" && at.entry != nil && at.entry.mode.IsDir() {
		at, err = d.find(path.Join(at.path, inside))
	}
	return at, d.explain(p, err)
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
	return entries, inParallel(ctx, d.width, len(symlinks), func(_ context.Context, i int) (err error) {
		symlinks[i].link, err = d.Readlink(path.Join(dir, symlinks[i].name))
		return d.explain(dir, err)
	})
}

func (d *diskSide) stat(ctx context.Context, paths []string) (map[string]entry, error) {
	infos := make([]fs.FileInfo, len(paths))
	err := inParallel(ctx, d.width, len(paths), func(_ context.Context, i int) error {
		info, err := d.Lstat(paths[i])
		if err == nil {
			infos[i] = info
		}
		return onlyLinkError(d.explain(paths[i], err))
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

func (d *diskSide) checkWritable(p string) error {
	return d.with(p, os.O_WRONLY, 0, func(file) error { return nil })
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

// drain stages a file whose size only reading it can tell.
func (d *diskSide) drain(it *item, r io.Reader) error {
	return d.with(it.staged, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0, func(f file) (err error) {
		if it.size, err = io.Copy(f, io.LimitReader(r, maxUnsized+1)); it.size > maxUnsized {
			return fmt.Errorf("its source states no size, and gave over %d MiB", maxUnsized>>20)
		}
		return err
	})
}
