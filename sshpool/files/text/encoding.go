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

// Detect tells the encoding from the start of a file, or that it is not text.
func Detect(data []byte) (enc Encoding, isText bool) {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return Encoding{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "UTF-16LE", true}, true
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return Encoding{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "UTF-16BE", true}, true
	case bytes.IndexByte(data[:min(len(data), 8000)], 0) >= 0:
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
