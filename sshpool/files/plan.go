package files

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/files/guard"
)

// staleAfter is when a staging directory is taken for one that a killed process left.
const staleAfter = 24 * time.Hour

// An item is a file, link or directory to be made at the destination.
type item struct {
	entry
	from, to string
	inherit  bool // it takes over the owner and the other names of the file at to
	unsized  bool // its listed size says nothing, as under /proc

	staged string
	sealed bool // the staged file has its mode and time
	grew   bool // the source has more now, after the same bytes
	err    error
}

func sources(items []*item) []string {
	paths := make([]string, len(items))
	for i, it := range items {
		paths[i] = it.from
	}
	return paths
}

// An adjustment gives a directory its mode and time, once nothing more changes in it.
type adjustment struct {
	op
	optional bool // only the time is at stake, which only the owner may set
}

// A plan is the difference between two trees, in the order of a walk.
type plan struct {
	src, dst place
	delete   bool
	guard    func(p string, access guard.Access) error // nil if the destination is the host
	report   *Report

	before    []*op // on directories that exist
	deletions []*op
	items     []*item
	after     []*adjustment
}

// build plans the copy of src, at name below the roots, onto dst, which may be
// nil. It reports whether that changes the directory that holds dst. Inherited
// is that directory's set-group-ID bit.
func (p *plan) build(name string, src, dst *node, inherited fs.FileMode) (changes bool) {
	it := &item{entry: src.entry, from: path.Join(p.src.path, name), to: path.Join(p.dst.path, name)}
	// A set-user-ID bit from another machine would grant its owner's rights here.
	it.mode &^= fs.ModeSetuid
	if !it.mode.IsDir() {
		it.mode &^= fs.ModeSetgid | fs.ModeSticky
	}
	if !p.admits(it, src, dst) {
		return false
	}
	if dst != nil && dst.mode.IsDir() != src.mode.IsDir() {
		if !p.delete || name == "." || !p.remove(it.to, dst) {
			p.report.fail(it.to, inTheWay(dst))
			return false
		}
		dst = nil
	}
	switch {
	case src.mode.IsDir():
		p.directory(name, it, src, dst, inherited)
		return dst == nil
	case dst != nil && p.same(it.entry, dst.entry):
		p.report.Unchanged++
		return false
	case dst != nil && dst.mode.IsRegular() && src.mode.IsRegular():
		// Within a tree, other names are more likely snapshots, which must not change.
		it.inherit = name == "." || dst.owner != p.dst.owner
	}
	p.items = append(p.items, it)
	return true
}

func inTheWay(n *node) error {
	if n.mode.IsDir() {
		return errIsDir
	}
	return errNotDir
}

// admits reports whether the entry can be copied at all, and records why not.
func (p *plan) admits(it *item, src, dst *node) bool {
	local, refused := it.from, src.guarded
	if p.guard != nil && src.mode.Type() == fs.ModeSymlink {
		local, refused = it.to, p.guard(it.to, guard.Link)
	} else if p.guard != nil {
		local, refused = it.to, p.guard(it.to, guard.Write)
	}
	switch {
	case src.excluded || strings.HasPrefix(src.name, stagePrefix) && it.to != p.dst.path:
	case refused != nil:
		p.report.skip(local, refused)
	case special(src.mode):
		p.report.skip(it.from, errSpecial)
	case src.unlisted != nil:
		p.report.fail(it.from, src.unlisted)
	case dst == nil:
		return true
	case dst.excluded:
		p.report.fail(it.to, errors.New("an excluded entry of another kind is in the way"))
	case dst.unlisted != nil:
		p.report.fail(it.to, dst.unlisted)
	case special(dst.mode):
		p.report.fail(it.to, errSpecial)
	default:
		return true
	}
	return false
}

func (p *plan) directory(name string, it *item, src, dst *node, inherited fs.FileMode) {
	switch {
	case dst == nil:
		it.mode |= inherited
		p.items = append(p.items, it)
	case name == ".":
		// To copy into /tmp or a home is not to ask for its mode to change.
		it.mode = dst.mode
	default:
		it.mode |= dst.mode & fs.ModeSetgid
	}
	changed := false
	for _, c := range src.children {
		changed = p.build(path.Join(name, c.name), c, dst.child(c.name), it.mode&fs.ModeSetgid) || changed
	}
	if dst == nil {
		p.after = append(p.after, &adjustment{op: op{kind: opAdjust, path: it.to, entry: it.entry}})
		return
	}
	for _, c := range dst.children {
		to := path.Join(it.to, c.name)
		if isStage(c.name) && c.mode.IsDir() && time.Since(c.mtime) > staleAfter {
			p.before, changed = append(p.before, &op{kind: opRemove, path: to}), true
		} else if p.delete && src.child(c.name) == nil {
			before := len(p.deletions)
			p.remove(to, c)
			changed = changed || len(p.deletions) > before
		}
	}
	sameMode := sameMode(it.mode, dst.mode)
	if name != "." && changed && (!sameMode || dst.mode&0o200 == 0) {
		// It must be writable for now, and as private as its source before anything lands in it.
		open := it.entry
		open.mode |= 0o700
		p.before, sameMode = append(p.before, &op{kind: opAdjust, path: it.to, entry: open}), false
	}
	if changed || !sameMode || !p.sameTime(it.mtime, dst.mtime) {
		p.after = append(p.after, &adjustment{op{kind: opAdjust, path: it.to, entry: it.entry}, sameMode})
	}
}

// remove plans to delete what may be deleted of n, and reports whether that is all of it.
func (p *plan) remove(to string, n *node) (whole bool) {
	if n.unlisted != nil {
		p.report.fail(to, n.unlisted)
	}
	if n.excluded || cmp.Or(n.guarded, n.unlisted) != nil || strings.HasPrefix(n.name, stagePrefix) {
		return false
	}
	if p.guard != nil && n.mode.Type() == fs.ModeSymlink && p.guard(to, guard.Link) != nil {
		return false
	}
	first, whole, count := len(p.deletions), true, int64(1)
	for _, c := range n.children {
		whole = p.remove(path.Join(to, c.name), c) && whole
	}
	if whole {
		for _, inner := range p.deletions[first:] {
			count += inner.entry.size
		}
		// The size of a deletion is the number of entries that go.
		p.deletions = append(p.deletions[:first], &op{kind: opRemove, path: to, entry: entry{mode: n.mode, size: count}})
	}
	return whole
}
