package files

import (
	"io/fs"
	"time"

	"github.com/pkg/sftp"
)

// An entry is what a directory holds under one name.
type entry struct {
	name  string
	mode  fs.FileMode
	size  int64
	mtime time.Time
	owner owner
	link  string
}

type owner struct{ uid, gid int }

var nobody = owner{-1, -1}

func entryOf(info fs.FileInfo) entry {
	owner, _ := identity(info)
	return entry{name: info.Name(), mode: info.Mode(), size: info.Size(), mtime: info.ModTime(), owner: owner}
}

// identity returns a file's owner and how many names it has, where that is known.
func identity(info fs.FileInfo) (owner, uint64) {
	if stat, ok := info.Sys().(*sftp.FileStat); ok {
		return owner{int(stat.UID), int(stat.GID)}, 1
	}
	return localIdentity(info)
}

func special(mode fs.FileMode) bool { return mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 }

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
