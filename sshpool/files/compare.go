package files

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/files/guard"
	"github.com/sshmcp/sshmcp/sshpool/files/ignore"
	"github.com/sshmcp/sshmcp/sshpool/files/links"
)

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
	p := &plan{report: a.report}
	srcWalk, dstWalk := &walk{side: a.src, rules: rules, ignoreFiles: a.Gitignore}, &walk{side: a.dst, rules: rules}
	if a.Upload {
		srcWalk.guard = func(p string) error { return a.Guard.Check(p, guard.Read) }
	} else {
		dstWalk.guard, p.guard = func(p string) error { return a.Guard.Check(p, guard.Write) }, a.Guard.Check
	}

	var src, dst *node
	if p.src, src, err = srcWalk.start(ctx, from, ""); err != nil {
		return err
	} else if src == nil {
		return failure(p.src.path, errNotExist)
	}
	single, inside := src.mode.IsRegular(), ""
	if single {
		if inside = path.Base(from); checkName(inside) != nil {
			return failure(from, errNotDir)
		}
	}
	if a.Delete && !single {
		dstWalk.refuse = a.refuseDelete
	} else {
		dstWalk.guide = src
	}
	if p.dst, dst, err = dstWalk.start(ctx, to, inside); err != nil {
		return err
	}

	if dst != nil && dst.mode.IsRegular() && !a.followsAnother {
		dst.mtime = time.Time{} // a single file is copied whatever is there
	}
	p.delete = a.Delete && !srcWalk.incomplete
	a.plan, a.report.Destination, a.report.deleteWithheld = p, p.dst.path, a.Delete && !p.delete
	p.build(".", src, dst, 0)
	for _, it := range p.items {
		it.unsized = !a.Upload && it.mode.IsRegular() && (single && it.size == 0 || madeByTheKernel(it))
	}
	return nil
}

func madeByTheKernel(it *item) bool {
	return it.size <= 64<<10 && (links.Within(it.from, "/proc") || links.Within(it.from, "/sys"))
}

// refuseDelete keeps delete away from the root, from homes and from what holds them.
func (a *attempt) refuseDelete(at place) error {
	p, homes := at.path, []string{"/home", "/Users"}
	if p == "/" || p == "/root" || slices.Contains(homes, p) || slices.Contains(homes, path.Dir(p)) ||
		a.Upload && links.Within(at.home, p) || !a.Upload && a.Guard.HoldsHome(p) {
		return errors.New("delete is refused on /, a home directory and anything above one; name a directory inside it")
	}
	return nil
}
