package files

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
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

// A prefetch tells which directories of a tree are likely to be read.
type prefetch struct {
	only   []string // as "./a/b", parents first; if empty, all
	except []string // base names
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

type owner struct{ uid, gid int }

var nobody = owner{-1, -1}

// An entry is what a directory holds under one name.
type entry struct {
	name  string
	mode  fs.FileMode
	size  int64
	mtime time.Time
	owner owner
	link  string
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

// checkName refuses what no directory can hold, since a server may list anything.
func checkName(name string) error {
	if name == "" || name == "." || name == ".." || len(name) > maxName || strings.ContainsAny(name, "/\x00") {
		return fmt.Errorf("the listing holds the impossible name %.80q", name)
	}
	return nil
}

// The bits of a mode that POSIX and Go number differently.
var specialBits = map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}

func octal(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for flag, bit := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

func fromOctal(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	for flag, bit := range specialBits {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return mode
}
