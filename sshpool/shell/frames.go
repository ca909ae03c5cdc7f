package shell

import "bytes"

// maxMark bounds a mark, so that one without an end cannot fill memory.
const maxMark = 1 << 20

// Frames splits a stream into text and marks. A mark is the byte 036, a random
// nonce, a message and a newline, and may stand anywhere in a line.
type Frames struct {
	prefix []byte
	text   func(data []byte)
	mark   func(message string)
	held   []byte // what may be the start of a mark
}

// NewFrames returns a writer that calls text and mark in the stream's order.
func NewFrames(nonce string, text func(data []byte), mark func(message string)) *Frames {
	return &Frames{prefix: []byte("\x1e" + nonce), text: text, mark: mark}
}

// Write takes the next bytes of the stream, and never fails.
func (f *Frames) Write(data []byte) (int, error) {
	size := len(data)
	if len(f.held) > 0 {
		data = append(f.held, data...)
	}
	for len(data) > 0 {
		start := bytes.Index(data, f.prefix)
		if start < 0 {
			start = f.partialStart(data)
		}
		if start > 0 {
			f.text(data[:start])
			data = data[start:]
		}
		line, rest, whole := bytes.Cut(data, []byte("\n"))
		if !whole {
			break
		}
		f.mark(string(line[len(f.prefix):]))
		data = rest
	}
	f.held = append(f.held[:0], data...)
	if len(f.held) > maxMark {
		f.Flush()
	}
	return size, nil
}

// partialStart returns where data ends in the beginning of a prefix, or its length.
func (f *Frames) partialStart(data []byte) int {
	from := max(0, len(data)-len(f.prefix))
	if at := bytes.LastIndexByte(data[from:], f.prefix[0]); at >= 0 && bytes.HasPrefix(f.prefix, data[from+at:]) {
		return from + at
	}
	return len(data)
}

// Flush gives up on a mark that has begun, and passes its bytes on as text.
func (f *Frames) Flush() {
	if len(f.held) > 0 {
		f.text(f.held)
		f.held = f.held[:0]
	}
}
