package files

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// What is copied first lands in a private staging directory, inside the
// directory that it is bound for, and is then renamed out. So a file appears
// whole or not at all, and a new tree appears by one rename.
const stagePrefix = ".sshmcp-"

func newStage() string { return stagePrefix + rand.Text()[:12] }

func isStage(name string) bool {
	return len(name) == len(stagePrefix)+12 && strings.HasPrefix(name, stagePrefix)
}

// The size of a round bounds the extra disk space, and what a cancel throws away.
const (
	roundBytes = 512 << 20
	roundItems = 10_000
)

// A round is a part of a plan that is staged and then published together.
type round struct {
	items  []*item
	stages []string
	units  []*unit
	// spent says that publishing has begun, so the staged files cannot be built on.
	spent bool

	mu sync.Mutex // guards the err of each item, and the done of each unit, while units run
}

// nextRound returns how many of the items make the next round.
func nextRound(items []*item) int {
	var size int64
	for i, it := range items {
		if size += it.size; i > 0 && (size > roundBytes || i == roundItems) {
			return i
		}
	}
	return len(items)
}

func newRound(items []*item, archives bool) *round {
	r, stage := &round{items: items}, newStage()
	staged := map[string]string{} // by the directory that it stands for
	for _, it := range items {
		dir, name := path.Dir(it.to), path.Base(it.to)
		if staged[dir] == "" {
			staged[dir] = path.Join(dir, stage)
			r.stages = append(r.stages, staged[dir])
		}
		it.staged, it.sealed, it.err = path.Join(staged[dir], name), false, nil
		if it.mode.IsDir() {
			staged[it.to] = it.staged
		}
	}
	r.units = divide(items, archives)
	return r
}

// resumes reports whether r is an interrupted copy of the same items, and what
// it had staged is still there.
func (r *round) resumes(ctx context.Context, dst side, items []*item) (bool, error) {
	if !slices.EqualFunc(r.items, items, func(a, b *item) bool {
		return a.to == b.to && a.from == b.from && a.mode == b.mode && a.size == b.size && a.link == b.link &&
			a.inherit == b.inherit && (a.mode.IsDir() || a.mtime.Equal(b.mtime))
	}) {
		return false, nil
	}
	var paths []string
	for _, u := range r.units {
		for _, it := range u.items {
			if u.done && it.err == nil {
				paths = append(paths, it.staged)
			}
		}
	}
	paths = slices.Compact(paths)
	found, err := dst.stat(ctx, paths)
	return len(found) == len(paths), err
}

func (r *round) removals() (ops []*op) {
	for _, stage := range r.stages {
		ops = append(ops, &op{kind: opRemove, path: stage})
	}
	return ops
}

func (r *round) removeLocally() {
	for _, stage := range r.stages {
		_ = os.RemoveAll(stage)
	}
}

// A batch is operations, each on behalf of an item or of none.
type batch struct {
	ops    []*op
	owners map[*op]*item
}

func (b *batch) add(kind opKind, it *item) {
	o := &op{kind: kind, path: it.staged, to: it.to, entry: it.entry}
	if b.owners == nil {
		b.owners = map[*op]*item{}
	}
	b.ops, b.owners[o] = append(b.ops, o), it
}

func (b *batch) apply(ctx context.Context, dst side) error {
	if err := dst.apply(ctx, b.ops); err != nil {
		return err
	}
	for _, o := range b.ops {
		if it := b.owners[o]; it != nil && it.err == nil && o.err != nil {
			it.err = failure(it.to, o.err)
		}
	}
	return nil
}

// prepare makes the staging directories and the new directories in them.
func (r *round) prepare(ctx context.Context, dst side, first []*op) error {
	b := batch{ops: slices.Clone(first)}
	stages := map[string]*op{}
	for _, stage := range r.stages {
		stages[stage] = &op{kind: opMkdir, path: stage}
		b.ops = append(b.ops, stages[stage])
	}
	for _, it := range r.items {
		if it.mode.IsDir() {
			b.add(opMkdir, it)
		}
	}
	if err := b.apply(ctx, dst); err != nil {
		return err
	}
	for _, it := range r.items {
		if stage := stages[path.Dir(it.staged)]; stage != nil && stage.err != nil {
			cause := stage.err
			if len(first) > 0 && first[0].kind == opParents && first[0].err != nil {
				cause = first[0].err
			}
			it.err = failure(it.to, cause)
		}
	}
	orphan(r.items, map[string]bool{})
	return nil
}

// errOrphan marks an item whose directory has failed, and been reported.
var errOrphan = errors.New("its directory could not be made")

// orphan fails the items below a failed directory, and adds to the known ones.
func orphan(items []*item, failed map[string]bool) {
	for _, it := range items {
		if failed[path.Dir(it.to)] {
			it.err = errOrphan
		}
		if it.err != nil && it.mode.IsDir() {
			failed[it.to] = true
		}
	}
}

// publish moves what is whole into place, removes the rest, and then does last.
func (r *round) publish(ctx context.Context, dst side, last []*op) error {
	ctx, release := linger(ctx)
	defer release()
	r.spent = true
	each := func(b *batch, kind opKind, when func(*item) bool) {
		for _, it := range r.items {
			if (it.err != nil) == (kind == opRemove) && when(it) {
				b.add(kind, it)
			}
		}
	}
	// Links come after all files, so that nothing is ever written through one.
	var links, b batch
	each(&links, opLink, func(it *item) bool { return !it.mode.IsRegular() && !it.mode.IsDir() })
	if err := links.apply(ctx, dst); err != nil {
		return err
	}
	each(&b, opRemove, func(it *item) bool { return it.mode.IsRegular() && !errors.Is(it.err, errOrphan) })
	each(&b, opSeal, func(it *item) bool { return it.mode.IsRegular() && !it.sealed })
	each(&b, opReplace, func(it *item) bool { return it.inherit })
	moves := len(b.ops)
	each(&b, opPublish, func(it *item) bool { return !it.inherit && isStage(path.Base(path.Dir(it.staged))) })
	// One process moves all that shares a directory.
	slices.SortStableFunc(b.ops[moves:], func(x, y *op) int { return strings.Compare(path.Dir(x.path), path.Dir(y.path)) })
	b.ops = slices.Concat(b.ops, r.removals(), last)
	return b.apply(ctx, dst)
}

// linger returns a context that outlasts ctx for a moment, for a step that is
// better finished than cut off.
func linger(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, cancel) })
	return later, func() { stop(); cancel() }
}
