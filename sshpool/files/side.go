package files

import (
	"context"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A side is one end of a transfer: this machine, a host's shell, or its SFTP
// server. Paths are absolute, with slashes. An error that concerns the side as
// a whole, not one path, is a linkError.
type side interface {
	// locate resolves p, or its child named inside if p is a directory. Unless
	// ahead is nil, readDir will follow, and a side may list the tree at once.
	locate(ctx context.Context, p, inside string, ahead *prefetch) (place, error)
	readDir(ctx context.Context, dir string, ahead *prefetch) ([]entry, error)
	// stat leaves out the paths that it cannot find.
	stat(ctx context.Context, paths []string) (map[string]entry, error)
	// read offers use a piece of a file; more may follow it in the reader.
	read(ctx context.Context, p string, at span, use func(io.Reader) error) error
	// write stores exactly one piece of a file, which it creates if need be.
	write(ctx context.Context, p string, at span, r io.Reader) error
	// apply does the operations, and records in each whether it failed. Those of
	// different kinds are done in order.
	apply(ctx context.Context, ops []*op) error
}

// A span is a piece of a file. A negative size means all of it.
type span struct{ offset, size int64 }

var wholeFile = span{size: -1}

// A place is a located source or destination.
type place struct {
	path   string
	entry  *entry // nil if nothing is there
	home   string
	owner  owner // of what the account creates; nobody if that is not known
	coarse bool  // times are whole seconds
}

type opKind int

const (
	opRemove  opKind = iota // path and all below it
	opParents               // make path and its parents, with the account's umask
	opMkdir                 // make path, for the account alone, unless it is there
	opLink                  // make path the link that entry describes
	opSeal                  // give the file its mode and time, or remove it if its size is wrong
	opReplace               // put path in the place of the file at to, which keeps its identity
	opPublish               // move path, if it is there, up out of its staging directory
	opAdjust                // give the directory its mode and time
)

// An op is one change to a side.
type op struct {
	kind  opKind
	path  string
	to    string
	entry entry
	err   error
}

// Limits on what a side lists, and on a file whose size is not known beforehand.
const (
	maxEntries = 1_000_000
	maxDepth   = 256
	maxName    = 1024
	maxPath    = 8192
	maxFile    = 16 << 40
	maxListing = 256 << 20
	maxUnsized = 256 << 20
)

var buffers = sync.Pool{New: func() any { return new([blockSize]byte) }}

// copyExactly copies n bytes. A source that has fewer has changed since it was listed.
func copyExactly(w io.Writer, r io.Reader, n int64) error {
	buf := buffers.Get().(*[blockSize]byte)
	defer buffers.Put(buf)
	// Hiding a file's ReadFrom makes it use the buffer.
	copied, err := io.CopyBuffer(struct{ io.Writer }{w}, io.LimitReader(r, n), buf[:])
	if err == nil && copied < n {
		return errChanged
	}
	return err
}

// inParallel calls do for 0 to n-1, width at a time, until one call fails.
func inParallel(ctx context.Context, width, n int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(width)
	for i := range n {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return linkError{err}
			}
			return do(ctx, i)
		})
	}
	return group.Wait()
}
