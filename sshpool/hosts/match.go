package hosts

import "strings"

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

// matchCase only ever returns to the latest star, so no pattern takes exponential time.
func matchCase(glob, name string) bool {
	g, star, retry := 0, -1, 0
	for n := 0; n < len(name); {
		switch {
		case g < len(glob) && glob[g] == '*':
			g++
			star, retry = g, n
		case g < len(glob) && (glob[g] == '?' || glob[g] == name[n]):
			g++
			n++
		case star >= 0:
			retry++
			g, n = star, retry
		default:
			return false
		}
	}
	return strings.Trim(glob[g:], "*") == ""
}
