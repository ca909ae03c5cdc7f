package files

import (
	"context"
	"crypto/sha256"
	"io"
	"slices"
)

// verify fails the files that are no longer as they were listed. A single file may have grown.
func (r *round) verify(ctx context.Context, src, dst side, single bool) error {
	files := slices.DeleteFunc(slices.Clone(r.items), func(it *item) bool {
		return !it.mode.IsRegular() || it.unsized || it.err != nil
	})
	now, err := src.stat(ctx, sources(files))
	if err != nil {
		return err
	}
	for _, it := range files {
		e, ok := now[it.from]
		it.grew = false
		if single && e.size > it.size {
			if it.grew, err = onlyGrew(ctx, src, dst, it); isLinkError(err) {
				return err
			}
		}
		if !it.grew && (!ok || e.size != it.size || !e.mtime.Equal(it.mtime)) {
			it.err = failure(it.from, errChanged)
		}
	}
	return nil
}

// onlyGrew reports whether the source still starts with the staged copy. An inode
// would not tell: SFTP has none, and a file that is rewritten keeps its own.
func onlyGrew(ctx context.Context, src, dst side, it *item) (bool, error) {
	source, staged, at := sha256.New(), sha256.New(), span{size: it.size}
	err := src.read(ctx, it.from, at, func(r io.Reader) error { return copyExactly(source, r, it.size) })
	if err == nil {
		err = dst.read(ctx, it.staged, at, func(r io.Reader) error { return copyExactly(staged, r, it.size) })
	}
	return err == nil && slices.Equal(source.Sum(nil), staged.Sum(nil)), err
}
