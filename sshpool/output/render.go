package output

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// window is how much raw output is looked at to fill a reply. Progress bars
// shrink to a line, so it is far more than a reply holds.
const window = 512 << 10

// Excerpt is a stretch of a Log as text.
type Excerpt struct {
	Start, End string // what stands before and after the part left out
	LeftAt     int64  // offset of the first byte left out
	Left       int64  // how many were
	Dropped    int64  // how many bytes before Start were asked for, but are not kept
	Next       int64  // offset after the last byte covered
	// NotText counts bytes that were covered but are not text. If they were few,
	// they show as replacement characters; otherwise Start and End are empty.
	NotText int64
}

// Render returns the output from an offset in at most budget bytes: all of it
// if it fits, and otherwise its start and, mostly, its end. While the Log is
// still growing, half a character at its end is left for the next call.
func Render(log *Log, from int64, budget int, growing bool) Excerpt {
	tail := log.ReadLast(from, max(window, budget))
	if growing {
		tail.Data = WholeRunes(tail.Data)
	}
	excerpt := Excerpt{Next: tail.End()}
	if tail.At > from {
		rest := fromRuneStart(tail.Data)
		tail = Piece{At: tail.End() - int64(len(rest)), Data: rest}
	}
	text, taken := lastLines(tail.Data, budget)
	shown := tail.Data[len(tail.Data)-taken:]
	if tail.End()-int64(taken) > from {
		var headTaken int
		head := log.Read(from, max(window/8, budget))
		if head.At == from {
			excerpt.Start, headTaken = firstLines(WholeRunes(head.Data), budget/4)
		}
		excerpt.LeftAt = from + int64(headTaken)
		rest := tail.Data[min(max(0, excerpt.LeftAt-tail.At), int64(len(tail.Data))):]
		text, taken = lastLines(rest, budget-len(excerpt.Start))
		excerpt.Left = max(0, tail.End()-int64(taken)-excerpt.LeftAt)
		shown = slices.Concat(head.Data[:headTaken], rest[len(rest)-taken:])
	}
	excerpt.End = text
	return excerpt.judged(shown, from)
}

// RenderFrom returns as much from the start of a piece as fits in budget bytes,
// and counts the rest of a stream of the given size as left out.
func RenderFrom(piece Piece, size int64, budget int) Excerpt {
	raw := fromRuneStart(piece.Data)
	from := piece.End() - int64(len(raw))
	if piece.End() < size {
		raw = WholeRunes(raw)
	}
	text, taken := firstLines(raw, budget)
	next := from + int64(taken)
	return Excerpt{Start: text, LeftAt: next, Left: max(0, size-next), Next: next}.judged(raw[:taken], from)
}

func (e Excerpt) judged(shown []byte, from int64) Excerpt {
	odd := oddBytes(shown)
	e.NotText = int64(odd)
	if odd > 8 && odd > len(shown)/4 {
		e.Start, e.End, e.NotText = "", "", e.Next-from
		if e.LeftAt < e.Next {
			e.Left = 0
		}
	}
	return e
}

// String joins the excerpt, with a line in place of what is not shown.
func (e Excerpt) String() string {
	text := e.Start
	if e.Dropped > 0 {
		text = fmt.Sprintf("[… %d bytes were dropped, as only the start and the end are kept …]\n", e.Dropped) + text
	}
	if e.Left > 0 {
		text = Line(text) + fmt.Sprintf("[… %d bytes left out; from_byte=%d reads on …]\n", e.Left, e.LeftAt)
	}
	text += e.End
	if e.NotText > 0 {
		text = Line(text) + fmt.Sprintf("[%d bytes are not text (binary, or not UTF-8); use base64, iconv or a file]\n", e.NotText)
	}
	return text
}

// Line ends text with a newline, unless it is empty.
func Line(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

func cleanWithEnd(line []byte) string {
	if bytes.HasSuffix(line, []byte("\n")) {
		return CleanLine(line) + "\n"
	}
	return CleanLine(line)
}

// firstLines cleans lines from the start of raw until budget is used, and says
// how many raw bytes they were.
func firstLines(raw []byte, budget int) (text string, taken int) {
	lines, taken := fill(budget, bytes.Lines(raw), func(line []byte, n int) []byte { return WholeRunes(line[:n]) })
	return strings.Join(lines, ""), taken
}

// lastLines is firstLines from the other end.
func lastLines(raw []byte, budget int) (text string, taken int) {
	backward := func(yield func([]byte) bool) {
		for rest := raw; len(rest) > 0; {
			start := bytes.LastIndexByte(rest[:len(rest)-1], '\n') + 1
			if !yield(rest[start:]) {
				return
			}
			rest = rest[:start]
		}
	}
	lines, taken := fill(budget, backward, func(line []byte, n int) []byte { return fromRuneStart(line[len(line)-n:]) })
	slices.Reverse(lines)
	return strings.Join(lines, ""), taken
}

// fill takes lines while their text fits. It shortens the next one to about n
// bytes with cut, but only if much room would otherwise be wasted.
func fill(budget int, raw iter.Seq[[]byte], cut func(line []byte, n int) []byte) (lines []string, taken int) {
	room := budget
	for line := range raw {
		text := cleanWithEnd(line)
		if len(text) <= room {
			lines, taken, room = append(lines, text), taken+len(line), room-len(text)
			continue
		}
		if room > budget/4 {
			text, part := fit(room, func(n int) []byte { return cut(line, min(n, len(line))) })
			lines, taken = append(lines, text), taken+len(part)
		}
		break
	}
	return lines, taken
}

// fit finds a part of a line whose text takes at most room bytes. Text can be
// longer than its bytes, as a replacement character takes three.
func fit(room int, part func(n int) []byte) (text string, raw []byte) {
	for n := room; ; n /= 2 {
		raw = part(n)
		if text = cleanWithEnd(raw); len(text) <= room {
			return text, raw
		}
	}
}
