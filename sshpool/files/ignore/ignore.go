// Package ignore matches paths against gitignore patterns.
package ignore

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
)

const maxPattern = 4096

// Rules are the caller's patterns and those of a tree's ignore files. They
// judge one entry at a time: as in git, nothing below an excluded directory is
// to be asked about.
type Rules struct {
	given []rule

	mu    sync.RWMutex // guards byDir
	byDir map[string][]rule
}

type rule struct {
	glob                       string
	negated, dirOnly, anchored bool
}

// New returns rules in which the given patterns outrank any ignore file.
func New(patterns []string) (*Rules, error) {
	r := &Rules{byDir: map[string][]rule{}}
	for _, pattern := range patterns {
		// Git would match nothing with "./build", and the caller would never know.
		if strings.HasPrefix(pattern, "./") {
			pattern = pattern[1:]
		}
		rules, err := parse(pattern)
		if err != nil {
			return nil, err
		}
		r.given = append(r.given, rules...)
	}
	return r, nil
}

// Add takes in an ignore file of dir, which is "." for the root. Like git, it
// passes over malformed patterns.
func (r *Rules) Add(dir, content string) {
	rules, _ := parse(strings.TrimPrefix(content, "\ufeff"))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byDir[dir] = append(r.byDir[dir], rules...)
}

// Excludes reports whether the entry at name, relative to the root, is left out.
func (r *Rules) Excludes(name string, isDir bool) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	excluded, decided := match(r.given, name, isDir)
	for dir := name; !decided && dir != "." && len(r.byDir) > 0; {
		dir = path.Dir(dir)
		excluded, decided = match(r.byDir[dir], strings.TrimPrefix(name, dir+"/"), isDir)
	}
	return excluded
}

// Likely returns plain names of directories that are probably excluded, so that
// a listing made ahead of time can pass them by.
func (r *Rules) Likely() (names []string) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, rule := range slices.Concat(r.given, r.byDir["."]) {
		if !rule.negated && !strings.ContainsAny(rule.glob, "/*?[\\\x00") && len(names) < 200 {
			names = append(names, rule.glob)
		}
	}
	return names
}

func match(rules []rule, name string, isDir bool) (excluded, decided bool) {
	for _, r := range slices.Backward(rules) {
		subject := name
		if !r.anchored {
			subject = path.Base(name)
		}
		if (isDir || !r.dirOnly) && doublestar.MatchUnvalidated(r.glob, subject) {
			return !r.negated, true
		}
	}
	return false, false
}

// Braces are ordinary characters to git.
var escapeBraces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

func parse(text string) (rules []rule, err error) {
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		if glob == "" || glob[0] == '#' {
			continue
		}
		var r rule
		glob, r.negated = strings.CutPrefix(glob, "!")
		glob, r.dirOnly = strings.CutSuffix(glob, "/")
		r.anchored = strings.Contains(glob, "/")
		if strings.HasSuffix(glob, "/**") {
			glob += "/*" // what is inside, and not the directory itself
		}
		r.glob = escapeBraces.Replace(strings.TrimPrefix(glob, "/"))
		if len(line) > maxPattern || !doublestar.ValidatePattern(r.glob) {
			err = fmt.Errorf("%.80q is not a gitignore pattern of at most %d bytes", line, maxPattern)
			continue
		}
		rules = append(rules, r)
	}
	return rules, err
}
