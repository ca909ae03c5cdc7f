package hosts

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

const (
	maxIncludeDepth = 16 // OpenSSH's own limit
	maxFiles        = 50_000
	maxBytes        = 32 << 20
)

// source is one reading of a config, with its Includes in place.
type source struct {
	lines  []*line
	files  []string               // those read, and those that would be if they existed
	stamps map[string]fs.FileInfo // files and the directories behind globs; nil for what is missing
	size   int64
	digest [sha256.Size]byte // of names, times, modes and contents
	// recent says that something had just been written. A further write in the same tick
	// of the file system's clock would leave its stamp as it is.
	recent bool
	err    error // the first fault; reading stops there
}

func readSource(file string) *source {
	s := &source{stamps: map[string]fs.FileInfo{}}
	// ssh finds the config through passwd, but expands an Include with glob(3), which prefers HOME.
	userDir := filepath.Join(includeHome(), ".ssh")
	switch file {
	case "none":
	case "":
		s.read(filepath.Join(account().HomeDir, ".ssh", "config"), userDir, nil, 0)
		s.read(filepath.Join(systemDir(), "ssh_config"), systemDir(), nil, 0)
	default:
		if s.read(file, userDir, nil, 0); s.stamps[file] == nil {
			s.fail(fmt.Errorf("the SSH config %s cannot be found. Correct --ssh-config", file))
		}
	}
	return s
}

func includeHome() string { return cmp.Or(os.Getenv("HOME"), account().HomeDir) }

func systemDir() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(os.Getenv("ProgramData"), "ssh")
	}
	return "/etc/ssh"
}

func (s *source) fail(err error) { s.err = cmp.Or(s.err, err) }

// read adds the lines of path. Relative Includes start from dir.
func (s *source) read(path, dir string, under *line, depth int) {
	s.files = append(s.files, path)
	info := s.stamp(path)
	if s.err != nil || info == nil || !info.Mode().IsRegular() {
		return
	}
	if s.size += info.Size(); s.size > maxBytes || len(s.files) > maxFiles {
		s.fail(fmt.Errorf("%s takes the SSH config past %d MB or %d files. Narrow its Include", path, maxBytes>>20, maxFiles))
		return
	}
	data, err := os.ReadFile(path)
	if err != nil {
		s.fail(err)
		return
	}
	// The time counts, as ssh may have read the file while the same text was being written again.
	s.digest = sha256.Sum256(append(fmt.Append(s.digest[:], path, info.ModTime().UnixNano(), info.Mode()), data...))
	text, marked := strings.CutPrefix(string(data), "\ufeff")
	if marked && runtime.GOOS != "windows" || strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		s.fail(fmt.Errorf("%s line 1: ssh cannot read a file with a byte order mark. Save it as UTF-8 without one", path))
	}
	if strings.Contains(strings.TrimSpace(text), "\r") && !strings.Contains(text, "\n") {
		s.fail(fmt.Errorf("%s line 1: its lines end in bare carriage returns, which ssh does not split at. Save it with LF endings", path))
	}
	block, number := under, 0
	for text := range strings.SplitSeq(text, "\n") {
		number++
		l := &line{file: path, number: number, under: block}
		if s.fail(l.parse(text)); s.err != nil {
			return
		}
		if l.keyword == "" {
			continue
		}
		s.lines = append(s.lines, l)
		if l.opensBlock() {
			l.under, block = under, l
		} else if l.keyword == "include" {
			s.include(l, dir, depth+1)
		}
	}
}

func (s *source) include(l *line, dir string, depth int) {
	if depth > maxIncludeDepth {
		s.fail(l.errorf("Includes are nested more than %d deep. Does a file include itself?", maxIncludeDepth))
		return
	}
	for _, pattern := range l.args {
		if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
			pattern = filepath.Join(includeHome(), rest)
		}
		if pattern = anyHostPath(pattern); !filepath.IsAbs(pattern) {
			pattern = filepath.Join(dir, pattern)
		}
		for _, path := range s.glob(pattern) {
			s.read(path, dir, l.under, depth)
		}
	}
}

// glob expands pattern as glob(3) does, and stamps each directory that it lists.
// filepath.Glob does not say which those are, and its * matches hidden files.
func (s *source) glob(pattern string) []string {
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{pattern}
	}
	var paths []string
	base := strings.ReplaceAll(filepath.Base(pattern), "[!", "[^")
	for _, dir := range s.glob(filepath.Dir(pattern)) {
		if info := s.stamp(dir); info == nil || !info.IsDir() {
			continue
		}
		entries, _ := os.ReadDir(dir) // ssh also passes over a directory that it cannot list
		for _, entry := range entries {
			if ok, _ := filepath.Match(base, entry.Name()); ok && (entry.Name()[0] != '.' || base[0] == '.') {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
	}
	slices.Sort(paths)
	return paths
}

func (s *source) stamp(path string) fs.FileInfo {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrPermission) {
		s.fail(err)
	}
	if s.stamps[path] = info; info != nil {
		tick := 20 * time.Millisecond
		if info.ModTime().Nanosecond() == 0 {
			tick = 2 * time.Second
		}
		s.recent = s.recent || time.Since(info.ModTime()).Abs() < tick
	}
	return info
}

// filesRead returns the files that exist, in the order of their reading.
func (s *source) filesRead() []string {
	var paths []string
	for _, path := range s.files {
		if info := s.stamps[path]; info != nil && info.Mode().IsRegular() {
			paths = append(paths, filepath.Clean(path))
		}
	}
	return paths
}

// current reports whether reading again would surely give the same.
func (s *source) current() bool {
	for path, old := range s.stamps {
		if now, _ := os.Stat(path); !SameVersion(old, now) {
			return false
		}
	}
	return !s.recent
}

// SameVersion reports whether two results of os.Stat show an unchanged file. A missing file is nil.
func SameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}
