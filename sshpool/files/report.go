package files

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sshmcp/sshmcp/sshpool/files/text"
)

// A Report is what a transfer did, or in a dry run would do.
type Report struct {
	DryRun      bool
	Destination string
	Took        time.Duration

	Files, Unchanged, Deleted int
	Bytes                     int64
	Failures                  []error

	skipped, deleted, planned []string
	note                      string
	stopped                   bool // by a cancel or an error
	deleteWithheld            bool
}

func (r *Report) fail(p string, err error) { r.Failures = append(r.Failures, failure(p, err)) }

func (r *Report) skip(p string, err error) {
	reason, _, _ := strings.Cut(err.Error(), ";")
	r.skipped = append(r.skipped, display(p)+": "+reason)
}

func (r *Report) copied(it *item) {
	if !it.mode.IsDir() {
		r.Files++
	}
	if it.mode.IsRegular() {
		r.Bytes += it.size
	}
	if it.grew {
		r.note += fmt.Sprintf("the source grew meanwhile; the copy is its first %s\n", size(it.size))
	}
}

func (r *Report) removed(o *op) {
	line := display(o.path)
	if o.entry.mode.IsDir() {
		line += fmt.Sprintf("/ (%d inside)", o.entry.size-1)
	}
	r.Deleted, r.deleted = r.Deleted+int(o.entry.size), append(r.deleted, line)
}

// Summary is one line of counts.
func (r *Report) Summary() string {
	verb := "copied"
	if r.DryRun {
		verb = "to copy (dry run: nothing was changed)"
	}
	parts := []string{fmt.Sprintf("%s %s, %s in %s", text.Count(r.Files, "file"), verb, size(r.Bytes), r.Took.Round(time.Millisecond))}
	for _, count := range []struct {
		n    int
		what string
	}{{r.Unchanged, "unchanged"}, {r.Deleted, r.tense("deleted", "to delete")}, {len(r.skipped), "skipped"}, {len(r.Failures), "failed"}} {
		if count.n > 0 {
			parts = append(parts, fmt.Sprint(count.n, " ", count.what))
		}
	}
	return strings.Join(parts, ", ")
}

// Details names the destination, and the entries that the caller should know of.
func (r *Report) Details() string {
	var out strings.Builder
	if r.stopped && r.Files > 0 {
		fmt.Fprintf(&out, "%s had been copied to %s\n", text.Count(r.Files, "file"), display(r.Destination))
	} else if !r.stopped {
		fmt.Fprintf(&out, "to %s\n", display(r.Destination))
	}
	if r.deleteWithheld {
		out.WriteString("nothing is deleted, because part of the source could not be listed\n")
	}
	out.WriteString(r.note)
	list := func(label string, limit int, lines []string) {
		for _, line := range lines[:min(limit, len(lines))] {
			fmt.Fprintf(&out, "%s %s\n", label, line)
		}
		if len(lines) > limit {
			fmt.Fprintf(&out, "%s %d more\n", label, len(lines)-limit)
		}
	}
	failures := make([]string, len(r.Failures))
	for i, err := range r.Failures {
		failures[i] = err.Error()
	}
	list("failed", 50, failures)
	list("skipped", 50, r.skipped)
	list(r.tense("deleted", "would delete"), 10_000, r.deleted)
	list("would copy", 10_000, r.planned)
	return out.String()
}

func (r *Report) tense(done, planned string) string {
	if r.DryRun {
		return planned
	}
	return done
}

func size(n int64) string {
	if n < 10_000 {
		return text.Count(int(n), "byte")
	}
	return fmt.Sprintf("%s (%d bytes)", humanize.IBytes(uint64(n)), n)
}
