package shell

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The two streams, as indexes.
const (
	Stdout = iota
	Stderr
)

var streamNames = [2]string{"out", "err"}

// Outcome is what a command's marks have said.
type Outcome struct {
	Code      int
	Refused   string // why the script did not run, if it did not
	State     *State // as reported, if that was asked for and the shell lived to do it
	Unchanged bool   // there is no report, as the command could not change the state
}

// Capture reads one command's two streams, whether they come from its channel
// or from its task's files. What follows its exit mark is a child's, and is dropped.
type Capture struct {
	nonce string
	ends  chan struct{}

	mu      sync.Mutex // guards the rest
	frames  [2]*Frames
	fed     [2]int64
	ended   [2]bool
	outcome Outcome
	state   stateReader
}

// NewCapture returns a Capture that passes the command's output to write.
func NewCapture(nonce string, write func(stream int, data []byte)) *Capture {
	c := &Capture{nonce: nonce, ends: make(chan struct{})}
	for stream := range c.frames {
		c.frames[stream] = NewFrames(nonce, func(data []byte) {
			if !c.ended[stream] {
				write(stream, data)
			}
		}, func(message string) { c.mark(stream, message) })
	}
	return c
}

func (c *Capture) mark(stream int, message string) {
	if c.ended[stream] {
		return
	}
	switch kind, value, _ := strings.Cut(message, " "); kind {
	case "exit":
		digits, word, _ := strings.Cut(value, " ")
		code, err := strconv.Atoi(digits)
		if err != nil {
			return
		}
		c.outcome.Code, c.outcome.Unchanged, c.ended[stream] = code, word == "unchanged", true
		if c.ended[Stdout] && c.ended[Stderr] {
			close(c.ends)
		}
	case "refused":
		c.outcome.Refused = value
	default:
		c.state.read(kind, value)
	}
}

// Feed takes the next bytes of a stream.
func (c *Capture) Feed(stream int, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fed[stream] += int64(len(data))
	_, _ = c.frames[stream].Write(data)
}

// Skip passes over bytes of a stream that will not be fed.
func (c *Capture) Skip(stream int, count int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frames[stream].Flush()
	c.fed[stream] += count
}

// Progress returns the offset of the next byte of a stream, and whether its exit mark has come.
func (c *Capture) Progress(stream int) (offset int64, ended bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fed[stream], c.ended[stream]
}

// HandOver counts a stream as its task's files will have it, given the size of its text so far.
// Of its marks they get only end, which follows that text: the exit mark, or one that is cut short.
func (c *Capture) HandOver(stream int, text int64) (end []byte, offset int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if end = slices.Clone(c.frames[stream].held); c.ended[stream] {
		end = fmt.Appendf(nil, "\x1e%sexit %d\n", c.nonce, c.outcome.Code)
	}
	c.fed[stream] = text + int64(len(end))
	return end, c.fed[stream]
}

// Fed returns how many bytes both streams have brought.
func (c *Capture) Fed() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fed[Stdout] + c.fed[Stderr]
}

func (c *Capture) done() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ended[Stdout] && c.ended[Stderr]
}

// Done is closed when both streams have brought the exit mark.
func (c *Capture) Done() <-chan struct{} { return c.ends }

// Outcome returns what is known so far.
func (c *Capture) Outcome() Outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	outcome := c.outcome
	outcome.State = c.state.state
	return outcome
}

// Abandon stops the output. Once it returns, write is not called again.
func (c *Capture) Abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = [2]bool{true, true}
}
