// Package history keeps the latest output of each session and host.
//
// Writers never wait for readers. A reader holds an offset and pulls, so replay,
// live view and resuming are one operation, and a reader that falls behind is
// told how much it missed.
package history

import (
	"fmt"
	"sync"
)

// The number of lines that a new reader gets.
const (
	MinLines     = 50
	DefaultLines = 500
	MaxLines     = 10_000
)

const (
	bytesPerLine = 256
	minFeedBytes = 128 << 10
	// totalBytes is shared evenly, so that many hosts cost no more than a few.
	totalBytes = 32 << 20
)

// A History is a set of feeds under one limit.
type History struct {
	mu      sync.Mutex // guards the fields below, and those of every Feed
	feeds   map[*Feed]struct{}
	lines   int
	written int64 // by all feeds together
}

// New returns an empty History that keeps DefaultLines.
func New() *History {
	return &History{feeds: map[*Feed]struct{}{}, lines: DefaultLines}
}

// NewFeed adds a feed, which counts against the limit until it is closed.
func (h *History) NewFeed() *Feed {
	h.mu.Lock()
	defer h.mu.Unlock()
	// Starting above every offset given out so far means that a reader of an
	// earlier feed of the same name cannot resume in the middle of this one.
	f := &Feed{history: h, first: h.written, end: h.written}
	h.feeds[f] = struct{}{}
	h.trim()
	return f
}

// Lines returns how many lines a new reader gets.
func (h *History) Lines() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lines
}

// SetLines changes Lines, and with it how many bytes are kept.
func (h *History) SetLines(lines int) error {
	if lines < MinLines || lines > MaxLines {
		return fmt.Errorf("the history must be from %d to %d lines", MinLines, MaxLines)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lines = lines
	h.trim()
	return nil
}

// budget is the number of bytes that each feed keeps.
func (h *History) budget() int {
	return min(max(h.lines*bytesPerLine, minFeedBytes), totalBytes/len(h.feeds))
}

func (h *History) trim() {
	for f := range h.feeds {
		f.trim(h.budget())
	}
}
