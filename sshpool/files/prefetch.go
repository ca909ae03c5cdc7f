package files

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A shell lists a whole tree in one round trip, and a walk then reads it from memory.

type listedDir struct {
	entries []entry
	err     error
}

// A prefetch tells which directories of a tree are likely to be read.
type prefetch struct {
	only   []string // as "./a/b", parents first; if empty, all
	except []string // base names
}

func (p *prefetch) command() string {
	if len(p.only) > 0 {
		return call("list_only", p.only)
	}
	test := []string{"-name", stagePrefix + "*"}
	for _, name := range p.except {
		test = append(test, "-o", "-name", name)
	}
	// One level past the limit is enough for the walk to refuse the tree.
	return call("list", maxDepth+1, test)
}

// remember files a tree's listing by directory.
func (s *shellSide) remember(root string, listed []entry, ahead *prefetch, failed error) {
	top := &listedDir{}
	s.dirs[root] = top
	byName := map[string]*listedDir{".": top}
	only := make(map[string]bool, len(ahead.only))
	for _, name := range ahead.only {
		only[name] = true
	}
	for _, e := range listed {
		if e.name == "." {
			continue
		}
		cut := strings.LastIndexByte(e.name, '/')
		parent := byName[e.name[:max(cut, 0)]]
		if parent == nil && len(only) > 0 {
			continue // it lies behind a link
		} else if parent == nil {
			top.err = fmt.Errorf("%w at %.80q", errListing, e.name)
			return
		}
		name := e.name
		e.name = strings.Clone(name[cut+1:])
		parent.entries = append(parent.entries, e)
		if e.mode.IsDir() && (only[name] || len(only) == 0 && !slices.Contains(ahead.except, e.name) && !strings.HasPrefix(e.name, stagePrefix)) {
			byName[name] = &listedDir{}
			s.dirs[path.Join(root, name)] = byName[name]
		}
	}
	if script, ok := errors.AsType[scriptError](failed); ok {
		blame(script.stderr, byName)
	}
}

// blame lays each of find's complaints on the directory that it names, or else
// on the root, so that a partial listing is never taken for a whole one.
func blame(stderr string, byName map[string]*listedDir) {
	for line := range strings.SplitSeq(stderr, "\n") {
		if strings.Contains(line, "./") && strings.HasSuffix(line, ": No such file or directory") {
			continue // it went while the tree was listed
		}
		name := line[max(0, strings.Index(line, "./")):]
		name = strings.TrimSuffix(name[:max(0, strings.LastIndex(name, ": "))], "'")
		// GNU find escapes a name much as Go does.
		if unescaped, err := strconv.Unquote(`"` + strings.NewReplacer(`\\`, `\\`, `\'`, "'", `"`, `\"`).Replace(name) + `"`); err == nil {
			name = unescaped
		}
		dir := byName[name]
		if dir == nil {
			dir = byName[name[:max(0, strings.LastIndexByte(name, '/'))]]
		}
		if dir == nil {
			dir = byName["."]
		}
		dir.err = complaint(line)
	}
}

func (s *shellSide) readDir(ctx context.Context, dir string, ahead *prefetch) ([]entry, error) {
	s.listing.Lock()
	defer s.listing.Unlock()
	if s.dirs[dir] == nil {
		ahead = &prefetch{except: ahead.except}
		listed, err := s.records(ctx, call("within", dir)+" "+ahead.command())
		if _, partial := errors.AsType[scriptError](err); err != nil && !partial {
			return nil, err
		}
		s.remember(dir, listed, ahead, err)
	}
	listed := s.dirs[dir]
	delete(s.dirs, dir)
	return listed.entries, listed.err
}
