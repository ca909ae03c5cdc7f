package output

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// maxColumn bounds cursor movement, so that a short code cannot make a long line.
const maxColumn = 1000

// CleanLine returns what a terminal would show of one line, without its line
// end: carriage returns, backspaces and erasures applied, other codes dropped.
func CleanLine(raw []byte) string {
	raw = bytes.TrimRight(raw, "\r\n")
	if !slices.ContainsFunc(raw, isControl) && utf8.Valid(raw) {
		return string(raw)
	}
	var line row
	for text := strings.ToValidUTF8(string(raw), "\uFFFD"); text != ""; {
		char, size := utf8.DecodeRuneInString(text)
		switch {
		case char == ansi.ESC:
			var code string
			code, _, size, _ = ansi.DecodeSequence(text, ansi.NormalState, nil)
			line.apply(code)
		case char == '\r':
			line.column = 0
		case char == '\b':
			line.column = max(0, line.column-1)
		case char == 0:
			line.put('␀')
		case char >= utf8.RuneSelf || !isControl(byte(char)):
			line.put(char)
		}
		text = text[max(size, 1):]
	}
	return string(line.cells)
}

func isControl(b byte) bool { return b < ' ' && b != '\t' || b == ansi.DEL }

type row struct {
	cells  []rune
	column int
}

func (r *row) put(char rune) {
	for len(r.cells) <= r.column {
		r.cells = append(r.cells, ' ')
	}
	r.cells[r.column] = char
	r.column++
}

// apply obeys the codes with which progress bars and line editors redraw a line.
func (r *row) apply(code string) {
	if len(code) < 3 || code[1] != '[' {
		return
	}
	number := 0
	for _, digit := range code[2 : len(code)-1] {
		if digit < '0' || digit > '9' {
			return
		}
		number = min(number*10+int(digit-'0'), maxColumn)
	}
	count, at := max(number, 1), min(r.column, len(r.cells))
	switch code[len(code)-1] {
	case 'C':
		r.column = max(r.column, min(r.column+count, maxColumn))
	case 'D':
		r.column = max(0, r.column-count)
	case 'G':
		r.column = count - 1
	case 'P':
		r.cells = slices.Delete(r.cells, at, min(at+count, len(r.cells)))
	case 'K':
		switch number {
		case 0:
			r.cells = r.cells[:at]
		case 1:
			copy(r.cells, []rune(strings.Repeat(" ", at)))
		default:
			r.cells = r.cells[:0]
		}
	}
}

// oddBytes counts the bytes that are no part of text. NULs alone, as in the
// output of find -print0, are few among the rest.
func oddBytes(raw []byte) int {
	odd := bytes.Count(raw, []byte{0})
	if !utf8.Valid(raw) {
		odd += len(raw) - len(bytes.ToValidUTF8(raw, nil))
	}
	return odd
}

// WholeRunes drops a character at the end whose other bytes are yet to come.
func WholeRunes(raw []byte) []byte {
	for back := 1; back < utf8.UTFMax && back <= len(raw); back++ {
		if rest := raw[len(raw)-back:]; utf8.RuneStart(rest[0]) && !utf8.FullRune(rest) {
			return raw[:len(raw)-back]
		}
	}
	return raw
}

// fromRuneStart drops the bytes at the start that end a character cut in two.
func fromRuneStart(raw []byte) []byte {
	for n := 1; n < utf8.UTFMax && len(raw) > 0 && !utf8.RuneStart(raw[0]); n++ {
		raw = raw[1:]
	}
	return raw
}

// Shorten cuts text to at most limit bytes, and marks the cut.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
