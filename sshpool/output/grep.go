package output

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const grepContext = 2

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
