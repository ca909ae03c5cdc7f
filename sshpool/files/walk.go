package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sshmcp/sshmcp/sshpool/files/ignore"
)

const maxIgnoreFile = 1 << 20

var errTooMany = fmt.Errorf("the tree has over %d entries; exclude some, or copy it in parts", maxEntries)

// A node is an entry of a tree, with what the walk learned of it.
type node struct {
	entry
	children []*node // sorted by name
	excluded bool
	guarded  error // why the local guard refuses it
	unlisted error // why a directory's children are not known
}

func (n *node) child(name string) *node {
	if n == nil {
		return nil
	}
	at, ok := slices.BinarySearchFunc(n.children, name, func(c *node, name string) int { return strings.Compare(c.name, name) })
	if !ok {
		return nil
	}
	return n.children[at]
}

// open reports whether n is a directory that a transfer may enter.
func (n *node) open() bool {
	return n != nil && n.mode.IsDir() && !n.excluded && n.guarded == nil && !strings.HasPrefix(n.name, stagePrefix)
}

// directories lists the open directories from n down, as a prefetch wants them.
func (n *node) directories(name string, list []string) []string {
	list = append(list, name)
	for _, c := range n.children {
		if c.open() {
			list = c.directories(name+"/"+c.name, list)
		}
	}
	return list
}

// A walk reads one side's tree, and trusts nothing that the side says.
type walk struct {
	side        side
	rules       *ignore.Rules
	ignoreFiles bool                 // add the tree's own to rules
	guard       func(p string) error // nil on the host
	guide       *node                // if set, enter only the directories that this tree has too
	refuse      func(place) error    // if set, has a say on the root

	root       string
	count      atomic.Int64
	incomplete bool // some directory could not be listed
}

type visit struct {
	name        string
	node, guide *node
}

// start locates p and reads what is there, which gives a nil node if nothing is.
func (w *walk) start(ctx context.Context, p, inside string) (place, *node, error) {
	at, err := w.side.locate(ctx, p, inside, w.prefetch())
	if err != nil {
		return at, nil, failure(cmp.Or(p, "~"), err)
	}
	if w.guard != nil {
		err = w.guard(at.path)
	}
	if w.refuse != nil && err == nil {
		err = w.refuse(at)
	}
	switch {
	case err != nil:
		return at, nil, failure(at.path, err)
	case at.entry == nil:
		return at, nil, nil
	case !at.entry.mode.IsRegular() && !at.entry.mode.IsDir():
		return at, nil, failure(at.path, errSpecial)
	case at.entry.size < 0 || at.entry.size > maxFile:
		return at, nil, failure(at.path, fmt.Errorf("it is over the limit of %d TiB", maxFile>>40))
	}
	top := &node{entry: *at.entry}
	if w.root = at.path; top.mode.IsDir() && (w.guide == nil || w.guide.mode.IsDir()) {
		err = w.run(ctx, top)
	}
	return at, top, err
}

// prefetch returns what a side may list as it locates the root, if anything.
func (w *walk) prefetch() *prefetch {
	switch {
	case w.ignoreFiles: // Those of the root come first, so that they can narrow the listing.
		return nil
	case w.guide == nil:
		return &prefetch{except: w.rules.Likely()}
	case w.guide.mode.IsDir():
		return &prefetch{only: w.guide.directories(".", nil)}
	}
	return nil
}

// run reads the tree a level at a time, since SFTP takes round trips for each directory.
func (w *walk) run(ctx context.Context, top *node) error {
	if err := w.addRootIgnoreFiles(ctx); err != nil {
		return err
	}
	ahead := &prefetch{except: w.rules.Likely()}
	level := []visit{{".", top, w.guide}}
	for depth := 0; len(level) > 0; depth++ {
		if depth > maxDepth {
			return fmt.Errorf("%s: the tree is over %d directories deep; exclude its deep part, or copy that by itself", display(w.root), maxDepth)
		}
		err := inParallel(ctx, sftpWidth, len(level), func(ctx context.Context, i int) error {
			level[i].node.unlisted = w.read(ctx, level[i], ahead)
			return onlyLinkError(level[i].node.unlisted)
		})
		if err != nil {
			return err
		}
		var next []visit
		for _, v := range level {
			w.incomplete = w.incomplete || v.node.unlisted != nil
			for _, c := range v.node.children {
				if guide := v.guide.child(c.name); c.open() && (w.guide == nil || guide.open()) {
					next = append(next, visit{path.Join(v.name, c.name), c, guide})
				}
			}
		}
		level = next
	}
	if top.unlisted != nil {
		return failure(w.root, top.unlisted)
	}
	return nil
}

func (w *walk) read(ctx context.Context, v visit, ahead *prefetch) error {
	entries, err := w.side.readDir(ctx, path.Join(w.root, v.name), ahead)
	if err != nil {
		return err
	}
	if w.count.Add(int64(len(entries))) > maxEntries {
		return linkError{errTooMany}
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	for i, e := range entries {
		if err := checkName(e.name); err != nil {
			return err
		}
		if e.size < 0 || e.size > maxFile || i > 0 && e.name == entries[i-1].name {
			return fmt.Errorf("%w at %.80q", errListing, e.name)
		}
		if w.ignoreFiles && e.name == ".gitignore" && e.mode.IsRegular() && v.name != "." {
			if err := w.addIgnoreFile(ctx, v.name, path.Join(w.root, v.name, e.name)); err != nil {
				return err
			}
		}
	}
	for _, e := range entries {
		name := path.Join(v.name, e.name)
		c := &node{entry: e, excluded: w.rules.Excludes(name, e.mode.IsDir())}
		if w.guard != nil && !c.excluded {
			c.guarded = w.guard(path.Join(w.root, name))
		}
		v.node.children = append(v.node.children, c)
	}
	return nil
}

func (w *walk) addRootIgnoreFiles(ctx context.Context) error {
	if !w.ignoreFiles {
		return nil
	}
	names := []string{path.Join(w.root, ".git/info/exclude"), path.Join(w.root, ".gitignore")}
	found, err := w.side.stat(ctx, names)
	for _, p := range names {
		if e, ok := found[p]; ok && e.mode.IsRegular() && err == nil {
			err = w.addIgnoreFile(ctx, ".", p)
		}
	}
	return err
}

// addIgnoreFile fails rather than send what the file is there to hold back.
func (w *walk) addIgnoreFile(ctx context.Context, dir, p string) error {
	var content []byte
	err := w.side.read(ctx, p, wholeFile, func(r io.Reader) (err error) {
		if content, err = io.ReadAll(io.LimitReader(r, maxIgnoreFile+1)); len(content) > maxIgnoreFile {
			return fmt.Errorf("it is over the limit of %d MiB", maxIgnoreFile>>20)
		}
		return err
	})
	if err != nil {
		return failure(p, err)
	}
	w.rules.Add(dir, string(content))
	return nil
}
