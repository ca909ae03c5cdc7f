package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

func (d *diskSide) apply(ctx context.Context, ops []*op) error {
	for _, wave := range waves(ops) {
		err := inParallel(ctx, d.width, len(wave), func(ctx context.Context, i int) error {
			o := wave[i]
			o.err = d.explain(o.path, d.do(ctx, o))
			return onlyLinkError(o.err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// waves groups the operations that cannot depend on each other: those of one
// kind at one depth. Parents come first, but are adjusted last.
func waves(ops []*op) (all [][]*op) {
	for len(ops) > 0 {
		kind, byDepth := ops[0].kind, map[int][]*op{}
		for ; len(ops) > 0 && ops[0].kind == kind; ops = ops[1:] {
			depth := strings.Count(ops[0].path, "/")
			byDepth[depth] = append(byDepth[depth], ops[0])
		}
		depths := slices.Sorted(maps.Keys(byDepth))
		if kind == opAdjust {
			slices.Reverse(depths)
		}
		for _, depth := range depths {
			all = append(all, byDepth[depth])
		}
	}
	return all
}

func (d *diskSide) do(ctx context.Context, o *op) error {
	switch o.kind {
	case opRemove:
		return d.removeAll(ctx, o.path, 0)
	case opParents:
		return d.MkdirAll(o.path)
	case opMkdir:
		return d.mkdirPrivate(o.path)
	case opLink:
		return d.Symlink(o.entry.link, o.path)
	case opSeal:
		return d.seal(o.path, o.entry)
	case opReplace, opPublish:
		staged, err := d.Lstat(o.path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		if o.kind == opReplace {
			o.entry.owner, _ = identity(staged)
			return d.replace(o.path, o.to, o.entry)
		}
		return d.Rename(o.path, path.Join(path.Dir(path.Dir(o.path)), path.Base(o.path)))
	}
	return d.adjust(o.path, o.entry)
}

func (d *diskSide) seal(p string, e entry) error {
	info, err := d.Lstat(p)
	if err == nil && info.Size() != e.size {
		err = errors.New("the copy has the wrong number of bytes")
	}
	if err == nil {
		err = d.adjust(p, e)
	}
	if err != nil {
		_ = d.Remove(p)
	}
	return err
}

func (d *diskSide) adjust(p string, e entry) error {
	if err := d.Chmod(p, e.mode); err != nil || e.mtime.IsZero() {
		return err
	}
	return d.Chtimes(p, e.mtime, e.mtime)
}

// removeAll never follows a link, as the RemoveAll of pkg/sftp would.
func (d *diskSide) removeAll(ctx context.Context, p string, depth int) error {
	err := d.Remove(p)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if info, statErr := d.Lstat(p); statErr != nil || !info.IsDir() || depth > maxDepth {
		return err
	}
	infos, err := d.list(ctx, p)
	if err != nil {
		return err
	}
	for _, info := range infos {
		if err := checkName(info.Name()); err != nil {
			return err
		}
		if err := d.removeAll(ctx, path.Join(p, info.Name()), depth+1); err != nil {
			return err
		}
	}
	return d.Remove(p)
}

// replace does for a disk what replace in common.sh does for a shell.
func (d *diskSide) replace(staged, p string, e entry) error {
	old, err := d.Lstat(p)
	if err != nil {
		return err
	}
	if !old.Mode().IsRegular() {
		return errSpecial
	}
	owner, names := identity(old)
	if names <= 1 && (owner == e.owner || d.Chown(staged, owner.uid, owner.gid) == nil) &&
		d.Chmod(staged, e.mode) == nil && d.Rename(staged, p) == nil {
		return nil
	}
	if octal(old.Mode()) != octal(e.mode) {
		if err := d.Chmod(p, e.mode); err != nil {
			return err
		}
	}
	overwrite := func(from int64) error {
		return d.with(staged, os.O_RDONLY, from, func(src file) error {
			return d.with(p, os.O_WRONLY, from, func(dst file) error {
				if _, err := io.Copy(dst, src); err != nil {
					_ = dst.Truncate(old.Size())
					return err
				}
				return dst.Truncate(e.size)
			})
		})
	}
	// Growing the file first finds a full disk, or a lack of permission, while the old content is whole.
	if e.size > old.Size() {
		err = overwrite(old.Size())
	} else {
		err = d.checkWritable(p)
	}
	if err != nil {
		return err
	}
	if err := overwrite(0); err != nil {
		kept := path.Dir(staged) + ".kept"
		if d.Rename(staged, kept) != nil {
			kept = staged
		}
		return fmt.Errorf("writing in place failed, and the new content is kept in %s (%w)", kept, err)
	}
	_ = d.adjust(p, e) // only the owner may
	return nil
}
