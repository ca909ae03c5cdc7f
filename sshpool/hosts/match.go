package hosts

import (
	"path"
	"strings"
)

// Match reports whether name fits glob, with ssh's * and ?, ignoring case.
func Match(glob, name string) bool {
	return matchCase(strings.ToLower(glob), strings.ToLower(name))
}

// MatchList reports whether name fits one of the patterns and none of those that start with !.
// Case counts, as it does on a Host line.
func MatchList(patterns []string, name string) bool {
	found := false
	for _, pattern := range patterns {
		if glob, negated := strings.CutPrefix(pattern, "!"); matchCase(glob, name) {
			if negated {
				return false
			}
			found = true
		}
	}
	return found
}

// To ssh, brackets, backslashes and slashes are characters like any other.
var literals = strings.NewReplacer(`[`, `\[`, `\`, `\\`, "/", "\x00")

func matchCase(glob, name string) bool {
	if !strings.ContainsAny(glob, "*?") {
		return glob == name
	}
	matched, _ := path.Match(literals.Replace(glob), strings.ReplaceAll(name, "/", "\x00")) // No pattern is malformed now.
	return matched
}
