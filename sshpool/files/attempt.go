package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/files/guard"
	"github.com/sshmcp/sshmcp/sshpool/files/ignore"
	"github.com/sshmcp/sshmcp/sshpool/files/links"
)

// An attempt is one pass over a transfer: list both sides, plan, and copy. After
// a broken link the next one starts afresh, and finds less to do.
type attempt struct {
	*transfer
	src, dst side
	plan     *plan

	done       atomic.Int64
	total      int64
	failedDirs map[string]error
}

func (a *attempt) run(ctx context.Context, remote side) error {
	a.src, a.dst = &diskSide{disk: a.local, width: 2}, remote
	from, to := a.localPath, a.remotePath
	if !a.Upload {
		a.src, a.dst, from, to = a.dst, a.src, to, from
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

// compare reads both trees and makes the plan.
func (a *attempt) compare(ctx context.Context, from, to string) error {
	patterns := a.Exclude
	if a.Gitignore {
		patterns = append(slices.Clone(patterns), ".git")
	}
	rules, err := ignore.New(patterns)
	if err != nil {
		return err
	}
	p := &plan{delete: a.Delete, report: a.report}
	srcWalk, dstWalk := &walk{side: a.src, rules: rules, ignoreFiles: a.Gitignore}, &walk{side: a.dst, rules: rules}
	if a.Upload {
		srcWalk.guard = func(p string) error { return a.Guard.Check(p, guard.Read) }
	} else {
		dstWalk.guard, p.guard = func(p string) error { return a.Guard.Check(p, guard.Write) }, a.Guard.Check
	}

	ahead := &prefetch{except: rules.Likely()}
	if a.Gitignore {
		ahead = nil
	}
	var src, dst *node
	if p.src, src, err = srcWalk.start(ctx, from, "", ahead); err != nil {
		return err
	}
	inside := ""
	switch {
	case src == nil:
		return failure(p.src.path, errNotExist)
	case src.mode.IsRegular():
		inside, ahead = path.Base(from), nil
		if err := checkName(inside); err != nil {
			return failure(from, errNotDir)
		}
	case a.Delete:
		ahead = &prefetch{except: rules.Likely()}
	default:
		ahead, dstWalk.guide = &prefetch{only: src.directories(".", nil)}, src
	}
	if a.Delete && src.mode.IsDir() {
		dstWalk.refuse = a.refuseDelete
	} else if !src.mode.IsDir() {
		dstWalk.guide = src
	}
	if p.dst, dst, err = dstWalk.start(ctx, to, inside, ahead); err != nil {
		return err
	}
	a.plan, a.report.Destination = p, p.dst.path

	if dst != nil && dst.mode.IsRegular() && !a.followsAnother {
		dst.mtime = time.Time{} // a single file is copied whatever is there
	}
	p.build(".", src, dst, 0)
	if p.incomplete && a.Delete {
		*a.report = Report{DryRun: a.DryRun, Destination: p.dst.path, Files: a.report.Files, Bytes: a.report.Bytes}
		a.report.note = "nothing is deleted, because part of the source could not be listed\n"
		a.plan = &plan{src: p.src, dst: p.dst, guard: p.guard, report: a.report}
		a.plan.build(".", src, dst, 0)
	}
	for _, it := range a.plan.items {
		it.unsized = !a.Upload && it.mode.IsRegular() &&
			(it.size == 0 && src.mode.IsRegular() || it.size <= 64<<10 && (links.Within(it.from, "/proc") || links.Within(it.from, "/sys")))
	}
	return nil
}

// refuseDelete keeps delete away from the root, from homes and from what holds them.
func (a *attempt) refuseDelete(at place) error {
	p := at.path
	if p == "/" || p == "/root" || slices.Contains([]string{"/home", "/Users"}, p) || slices.Contains([]string{"/home", "/Users"}, path.Dir(p)) ||
		a.Upload && links.Within(at.home, p) || !a.Upload && a.Guard.HoldsHome(p) {
		return errors.New("delete is refused on /, a home directory and anything above one; name a directory inside it")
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
	if len(p.deletions) > 0 {
		if err := a.dst.apply(ctx, slices.Concat(p.before, p.deletions)); err != nil {
			return err
		}
		p.before = nil
	}
	for _, o := range p.deletions {
		if o.err != nil {
			a.report.fail(o.path, fmt.Errorf("not deleted: %w", o.err))
		} else {
			a.report.removed(o)
		}
	}
	if p.dst.entry == nil {
		p.before = []*op{{kind: opParents, path: path.Dir(p.dst.path)}}
	}
	if err := sleep(ctx, p.settling(a.Upload)); err != nil {
		return err
	}

	a.failedDirs = map[string]error{}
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
		if adj.err != nil && !adj.optional && a.failedDirs[adj.path] == nil {
			a.report.fail(adj.path, fmt.Errorf("its mode was not set: %w", adj.err))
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
	items = slices.DeleteFunc(slices.Clone(items), func(it *item) bool {
		if a.failedDirs[path.Dir(it.to)] != nil && it.mode.Type() == fs.ModeDir {
			a.failedDirs[it.to] = errOrphan
		}
		return a.failedDirs[path.Dir(it.to)] != nil
	})
	r, err := a.roundFor(ctx, items)
	if err != nil {
		return nil, err
	}
	var adjustments []*op
	for _, adj := range a.plan.after {
		if last {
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
		if err := a.dst.apply(ctx, old.removals()); err != nil {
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
