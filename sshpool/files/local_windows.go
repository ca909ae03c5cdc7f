package files

import "io/fs"

func localIdentity(fs.FileInfo) (owner, uint64) { return nobody, 1 }

// portable keeps the modes that Go makes up for Windows from leaving a host's
// files writable by everyone.
func portable(info fs.FileInfo) fs.FileInfo { return maskedInfo{info} }

type maskedInfo struct{ fs.FileInfo }

func (i maskedInfo) Mode() fs.FileMode { return i.FileInfo.Mode() &^ 0o022 }
