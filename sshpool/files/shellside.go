package files

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sshmcp/sshmcp/sshpool"
)

// blockSize is the unit in which worker.sh addresses the pieces of a file.
const blockSize = 256 << 10

// A shellSide is a host reached through its shell. It needs no SFTP, sees the
// files that commands see, and does many things in one round trip.
type shellSide struct {
	remote *sshpool.Remote
	gnu    bool // the tools keep fractions of a second
	gzip   bool

	listing sync.Mutex // guards dirs, and lets one listing run at a time
	dirs    map[string]*listedDir
}

func (s *shellSide) locate(ctx context.Context, p, inside string, ahead *prefetch) (place, error) {
	s.dirs = map[string]*listedDir{}
	script := call("locate", p, inside)
	if ahead != nil {
		script += ` && within "$p" ` + ahead.command()
	}
	var at place
	var listed []entry
	var malformed error
	err := ask(ctx, s.remote, request{script: script, receive: func(r io.Reader) error {
		reply := bufio.NewReader(io.LimitReader(r, maxListing))
		if at, malformed = s.readPlace(reply); malformed == nil {
			listed, malformed = readRecords(reply)
		}
		return malformed
	}})
	switch {
	case isLinkError(err) || err != nil && at.path == "":
		return place{}, err
	case malformed != nil:
		return place{}, malformed
	case ahead != nil && at.entry != nil && at.entry.mode.IsDir():
		s.remember(at.path, listed, ahead, err)
	}
	return at, nil
}

func (s *shellSide) readPlace(r *bufio.Reader) (place, error) {
	var facts [5]string
	for i := range facts {
		var err error
		if facts[i], err = readThrough(r, "\x00"); err != nil {
			return place{}, err
		}
	}
	s.gnu, s.gzip = facts[3] != "", facts[4] != ""
	at := place{path: path.Clean(facts[0]), home: facts[1], coarse: !s.gnu}
	if _, err := fmt.Sscanf(facts[2], "%d:%d", &at.owner.uid, &at.owner.gid); err != nil {
		at.owner = nobody
	}
	entries, err := readRecords(r)
	if len(entries) > 0 {
		at.entry = &entries[0]
	}
	return at, err
}

func (s *shellSide) records(ctx context.Context, script string) (listed []entry, err error) {
	var malformed error
	err = ask(ctx, s.remote, request{script: script, receive: func(r io.Reader) error {
		listed, malformed = readRecords(bufio.NewReader(io.LimitReader(r, maxListing)))
		return malformed
	}})
	if malformed != nil && !isLinkError(err) {
		return nil, malformed
	}
	return listed, err
}

func (s *shellSide) stat(ctx context.Context, paths []string) (map[string]entry, error) {
	found := make(map[string]entry, len(paths))
	if len(paths) == 0 {
		return found, nil
	}
	dir, names := relative(paths)
	script := []string{call("cd", dir) + " || exit 0"}
	for some := range slices.Chunk(names, maxArguments) {
		script = append(script, call("describe", some)+" -prune 2>/dev/null")
	}
	listed, err := s.records(ctx, strings.Join(script, "; ")+"; :")
	for _, e := range listed {
		found[path.Join(dir, e.name)] = e
	}
	return found, err
}

func (s *shellSide) read(ctx context.Context, p string, at span, use func(io.Reader) error) error {
	script := call("cat", p)
	if at.size >= 0 {
		script = call("get", p, at.offset/blockSize, (at.size+blockSize-1)/blockSize)
	}
	return ask(ctx, s.remote, request{script: script, receive: use})
}

func (s *shellSide) write(ctx context.Context, p string, at span, r io.Reader) error {
	script := call("put", p, at.offset/blockSize, at.size)
	if at.size == 0 {
		script = call("true >", p)
	}
	return ask(ctx, s.remote, request{script: script, input: func(w io.Writer) error {
		return copyExactly(w, r, at.size)
	}})
}
