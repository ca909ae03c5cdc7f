package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync/atomic"
)

// An attempt is one pass over a transfer: list both sides, plan, and copy. After
// a broken link the next one starts afresh, and finds less to do.
type attempt struct {
	*transfer
	src, dst side
	plan     *plan

	done       atomic.Int64
	total      int64
	failedDirs map[string]bool
}

func (a *attempt) run(ctx context.Context, remote side) error {
	a.src, a.dst = &diskSide{disk: a.local, width: 2}, remote
	from, to := a.localPath, a.remotePath
	if !a.Upload {
		a.src, a.dst, from, to = a.dst, a.src, to, from
	}
	// The host may still be publishing for the broken link. That must end before its tree is listed.
	if old := a.state.round; old != nil && old.spent {
		if err := a.discard(ctx, remote); err != nil {
			return err
		}
	}
	if err := a.compare(ctx, from, to); err != nil {
		return err
	}
	if !a.DryRun {
		return a.carryOut(ctx)
	}
	for _, o := range a.plan.deletions {
		a.report.removed(o)
	}
	for _, it := range a.plan.items {
		a.report.copied(it)
		if !it.mode.IsDir() {
			a.report.planned = append(a.report.planned, display(it.to))
		}
	}
	return nil
}

func (a *attempt) carryOut(ctx context.Context) error {
	p := a.plan
	for _, it := range p.items {
		if it.mode.IsRegular() {
			a.total += it.size
		}
	}
	a.Progress(0, a.total)
	// Deleting comes first: where case does not count, a later "rm Foo" would take the new "foo".
	if err := a.delete(ctx); err != nil {
		return err
	}
	if p.dst.entry == nil {
		p.before = []*op{{kind: opParents, path: path.Dir(p.dst.path)}}
	}
	if err := sleep(ctx, p.settling(a.Upload)); err != nil {
		return err
	}

	a.failedDirs = map[string]bool{}
	var crowded []*item
	for rest := p.items; ; {
		n := nextRound(rest)
		failed, err := a.runRound(ctx, rest[:n], n == len(rest))
		if err != nil {
			return err
		}
		for _, it := range failed {
			if errors.Is(it.err, errFull) && it.mode.IsRegular() {
				crowded = append(crowded, it)
			} else {
				a.report.Failures = append(a.report.Failures, it.err)
			}
		}
		if rest = rest[n:]; len(rest) == 0 {
			break
		}
	}
	if err := a.squeezeIn(ctx, crowded); err != nil {
		return err
	}
	for _, adj := range p.after {
		if adj.err != nil && !adj.optional && !a.failedDirs[adj.path] {
			a.report.fail(adj.path, fmt.Errorf("its mode was not set: %w", adj.err))
		}
	}
	return nil
}

func (a *attempt) delete(ctx context.Context) error {
	p := a.plan
	if len(p.deletions) == 0 {
		return nil
	}
	if err := a.dst.apply(ctx, slices.Concat(p.before, p.deletions)); err != nil {
		return err
	}
	p.before = nil
	for _, o := range p.deletions {
		if o.err != nil {
			a.report.fail(o.path, fmt.Errorf("not deleted: %w", o.err))
		} else {
			a.report.removed(o)
		}
	}
	return nil
}

// squeezeIn gives the files that met a full disk a second chance, smallest
// first, since one that can never fit may have taken their room for a while.
func (a *attempt) squeezeIn(ctx context.Context, items []*item) error {
	slices.SortStableFunc(items, func(x, y *item) int { return cmp.Compare(x.size, y.size) })
	var failed []*item
	for len(items) > 1 && len(failed) == 0 {
		n := 1
		for n < len(items)-1 && items[n].size < minPiece {
			n++
		}
		var err error
		if failed, err = a.runRound(ctx, items[:n], true); err != nil {
			return err
		}
		items = items[n:]
	}
	for _, it := range slices.Concat(failed, items) {
		a.report.Failures = append(a.report.Failures, it.err)
	}
	return nil
}

// runRound copies the items, and returns those that failed for a cause of their own.
func (a *attempt) runRound(ctx context.Context, items []*item, last bool) (failed []*item, err error) {
	orphan(items, a.failedDirs)
	items = slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return errors.Is(it.err, errOrphan) })
	r, err := a.roundFor(ctx, items)
	if err != nil {
		return nil, err
	}
	var adjustments []*op
	if last {
		for _, adj := range a.plan.after {
			adjustments = append(adjustments, &adj.op)
		}
	}
	if err := r.prepare(ctx, a.dst, a.plan.before); err != nil {
		return nil, err
	}
	a.plan.before = nil
	if err := r.copy(ctx, a.src, a.dst, a.advance); err != nil {
		return nil, err
	}
	if err := r.verify(ctx, a.src, a.dst, a.plan.src.entry.mode.IsRegular()); err != nil {
		return nil, err
	}
	if err := r.publish(ctx, a.dst, adjustments); err != nil {
		return nil, err
	}
	a.state.round = nil
	orphan(r.items, a.failedDirs)
	for _, it := range r.items {
		if it.err == nil {
			a.report.copied(it)
		} else if !errors.Is(it.err, errOrphan) {
			failed = append(failed, it)
		}
	}
	return failed, nil
}

// roundFor takes up the interrupted round if it was for these items, and else clears it away.
func (a *attempt) roundFor(ctx context.Context, items []*item) (*round, error) {
	if old := a.state.round; old != nil {
		if ok, err := old.resumes(ctx, a.dst, items); ok || err != nil {
			return old, err
		}
		if err := a.discard(ctx, a.dst); err != nil {
			return nil, err
		}
	}
	a.state.round = newRound(items, !a.overSFTP)
	return a.state.round, nil
}

func (a *attempt) advance(bytes int64, fresh bool) {
	if fresh {
		a.advanced.Store(true)
	}
	a.Progress(min(a.done.Add(bytes), a.total), a.total)
}
