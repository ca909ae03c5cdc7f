package output

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	// overlap is how far back a match may start in output that was searched before.
	overlap = 4 << 10
	// shownLine is the most that is shown of a line that matches.
	shownLine   = 400
	grepContext = 2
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

// Grep collects the lines of a stream that match, with their offsets and the
// lines about them.
type Grep struct {
	Pattern *regexp.Regexp
	Budget  int

	matches, shown int
	nextUnshown    int64
	searched       int64
	out            strings.Builder
	partial        Piece
	before         []Piece
	after          int
	printedTo      int64
}

// Add searches the next piece of the stream.
func (g *Grep) Add(piece Piece) {
	if piece.At != g.partial.End() {
		g.flush()
		g.partial.At, g.before, g.after = piece.At, nil, 0
	}
	g.searched += int64(len(piece.Data))
	for part := range bytes.Lines(piece.Data) {
		g.partial.Data = append(g.partial.Data, part...)
		if part[len(part)-1] == '\n' || len(g.partial.Data) > 4*window {
			g.flush()
		}
	}
}

func (g *Grep) flush() {
	line := g.partial
	if len(line.Data) == 0 {
		return
	}
	g.partial = Piece{At: line.End()}
	text := CleanLine(line.Data)
	match := g.Pattern.FindStringIndex(text)
	switch {
	case match != nil:
		g.matches++
		if g.shown < g.matches-1 {
			return
		}
		if g.out.Len() > 0 && g.out.Len()+min(len(text), shownLine) > g.Budget*3/4 {
			g.nextUnshown, g.after = line.At, 0
			return
		}
		for _, context := range g.before {
			g.print(context, '-', around(CleanLine(context.Data), 0))
		}
		g.print(line, ':', around(text, match[0]))
		g.shown++
		g.before, g.after = nil, grepContext
	case g.after > 0:
		g.after--
		g.print(line, '-', around(text, 0))
	default:
		if len(g.before) == grepContext {
			g.partial.Data = g.before[0].Data[:0]
			g.before = slices.Delete(g.before, 0, 1)
		}
		g.before = append(g.before, line)
	}
}

func (g *Grep) print(line Piece, separator byte, text string) {
	if separator == '-' && g.out.Len()+len(text) > g.Budget {
		return
	}
	if g.out.Len() > 0 && line.At != g.printedTo {
		g.out.WriteString("--\n")
	}
	g.printedTo = line.End()
	fmt.Fprintf(&g.out, "%d%c %s\n", line.At, separator, text)
}

// Finish returns the lines found and the number of matches, in a stream of
// which size bytes should have been searched.
func (g *Grep) Finish(size int64) (text string, matches int) {
	g.flush()
	if g.shown < g.matches {
		fmt.Fprintf(&g.out, "[… %d more lines match; grep with from_byte=%d goes on …]\n", g.matches-g.shown, g.nextUnshown)
	}
	if g.searched < size {
		fmt.Fprintf(&g.out, "[%d bytes were dropped from the middle, and not searched]\n", size-g.searched)
	}
	return g.out.String(), g.matches
}
