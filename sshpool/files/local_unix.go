//go:build unix

package files

import (
	"io/fs"
	"syscall"
)

func localIdentity(info fs.FileInfo) (owner, uint64) {
	stat := info.Sys().(*syscall.Stat_t)
	return owner{int(stat.Uid), int(stat.Gid)}, uint64(stat.Nlink) //nolint:unconvert // its type varies by platform
}

func portable(info fs.FileInfo) fs.FileInfo { return info }
