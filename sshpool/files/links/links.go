// Package links follows the symbolic links in a path whose end need not exist.
package links

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

const maxHops = 40

// A Resolver is what Resolve needs of a file system. Paths use slashes.
type Resolver struct {
	Lstat    func(string) (fs.FileInfo, error)
	Readlink func(string) (string, error)
	// Real resolves a path that exists.
	Real func(string) (string, error)
}

// Local resolves paths on this machine.
var Local = Resolver{Lstat: os.Lstat, Readlink: os.Readlink, Real: filepath.EvalSymlinks}

// Resolve returns the place that writing to the absolute path p would reach,
// and what is there: nil if nothing is. Dangling links are followed too.
func (r Resolver) Resolve(p string) (string, fs.FileInfo, error) {
	missing := ""
	for hops := 0; hops <= maxHops; {
		// The path is never cleaned, since "link/.." is not ".".
		dir, name := path.Split(strings.TrimRight(p, "/"))
		if dir != "" {
			p = dir + name
		}
		info, err := r.Lstat(p)
		switch {
		case errors.Is(err, fs.ErrNotExist) && dir != "" && name != "..":
			p, missing = dir, path.Join(name, missing)
		case err != nil:
			return "", nil, err
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := r.Readlink(p)
			if err != nil {
				return "", nil, err
			}
			if p = filepath.ToSlash(target); !path.IsAbs(p) && !filepath.IsAbs(p) {
				p = dir + p
			}
			hops++
		case missing != "" && !info.IsDir():
			return "", nil, errors.New("not a directory")
		default:
			if missing != "" {
				info = nil
			}
			p, err = r.Real(p)
			return path.Join(filepath.ToSlash(p), missing), info, err
		}
	}
	return "", nil, errors.New("too many levels of symbolic links")
}

// Within reports whether the clean path p is dir or lies below it.
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || strings.HasSuffix(dir, "/"))
}
