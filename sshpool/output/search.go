package output

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	// overlap is how far back a match may start in output that was searched before.
	overlap = 4 << 10
	// shownLine is the most that is shown of a line that matches.
	shownLine = 400
)

// Search looks for a pattern in a stream as it grows.
type Search struct {
	Pattern *regexp.Regexp
	From    int64 // where the next piece should start
	carry   []byte
}

// NewSearch searches a Log from an offset. A match may begin earlier in that line.
func NewSearch(pattern *regexp.Regexp, log *Log, from int64) Search {
	search := Search{Pattern: pattern, From: from}
	if start := max(0, from-overlap); pattern != nil {
		if before := log.Read(start, int(from-start)); before.End() == from {
			search.carry = before.Data[bytes.LastIndexByte(before.Data, '\n')+1:]
		}
	}
	return search
}

// searchable has no escape codes, and a line for each frame of a progress bar.
func searchable(raw []byte) string {
	if !bytes.ContainsAny(raw, "\x1b\r") {
		return string(raw)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(ansi.Strip(string(raw)))
}

// Add searches the next piece, and returns the line of a match.
func (s *Search) Add(piece Piece) (line string, found bool) {
	if piece.At != s.From {
		s.carry = nil
	}
	s.From = piece.End()
	raw, seen := slices.Concat(s.carry, piece.Data), len(searchable(s.carry))
	s.carry = raw[max(0, len(raw)-overlap):]
	if start := bytes.IndexByte(s.carry, '\n'); len(s.carry) < len(raw) && start >= 0 {
		s.carry = s.carry[start+1:]
	}
	s.carry = bytes.Clone(s.carry)

	text := searchable(raw)
	matches := s.Pattern.FindAllStringIndex(text, overlap+2)
	fresh := slices.IndexFunc(matches, func(match []int) bool { return match[1] > seen })
	if fresh < 0 {
		return "", false
	}
	match := matches[fresh]
	start := strings.LastIndexByte(text[:match[0]], '\n') + 1
	line, _, _ = strings.Cut(text[start:], "\n")
	return CleanLine([]byte(around(line, match[0]-start))), true
}

// around shortens a line to the part about an index.
func around(line string, index int) string {
	if len(line) <= shownLine {
		return line
	}
	start := max(0, min(index-shownLine/4, len(line)-shownLine))
	return "…" + strings.ToValidUTF8(line[start:start+shownLine], "") + "…"
}
