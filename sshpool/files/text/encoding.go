// Package text shows and edits the content of text files, wherever it came from.
package text

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// An Encoding is how a file stores its text.
type Encoding struct {
	encoding.Encoding
	Name string // empty for UTF-8
	Wide bool   // a newline is not one byte, so the host's tools cannot find lines
}

// Telling is how many bytes tell text from other data.
const Telling = 8000

// Detect tells the encoding from the start of a file, or that it is not text.
func Detect(data []byte) (enc Encoding, isText bool) {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return Encoding{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "UTF-16LE", true}, true
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return Encoding{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "UTF-16BE", true}, true
	case bytes.IndexByte(data[:min(len(data), Telling)], 0) >= 0 && !linesWithHoles(data):
		return Encoding{}, false
	}
	// One real UTF-8 sequence outweighs stray bytes, which are then left as they are.
	stray := false
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if size > 1 {
			return Encoding{Encoding: encoding.Nop}, true
		}
		stray = stray || r == utf8.RuneError
		data = data[size:]
	}
	if stray {
		return Encoding{Encoding: charmap.ISO8859_1, Name: "Latin-1"}, true
	}
	return Encoding{Encoding: encoding.Nop}, true
}

// linesWithHoles reports whether data is text but for some runs of NULs, as a
// crash or logrotate's copytruncate leaves in a log. A tar of texts is like that too.
func linesWithHoles(data []byte) bool {
	data = bytes.TrimLeft(data, "\x00")
	data = data[:min(len(data), Telling)]
	lines, pieces := bytes.Count(data, []byte("\n")), bytes.FieldsFunc(data, func(r rune) bool { return r == 0 })
	return lines > 0 && len(pieces) <= lines+1 && !bytes.HasPrefix(data[min(len(data), 257):], []byte("ustar")) &&
		!bytes.ContainsFunc(data, func(r rune) bool { return r > 0 && r < '\a' || r > '\r' && r < ' ' && r != '\x1b' })
}

// LineEnds returns a note on the carriage returns in a text, which Show leaves out.
func LineEnds(decoded []byte) string {
	switch bytes.Count(decoded, []byte("\r\n")) {
	case 0:
		return ""
	case bytes.Count(decoded, []byte("\n")):
		return "[lines end in CRLF]\n"
	}
	return "[some lines end in CRLF]\n"
}
