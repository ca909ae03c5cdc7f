package output

import (
	"bytes"
	"io"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
)

// The size of a job's terminal.
const (
	Columns = 120
	Rows    = 40
)

// Screen is the terminal of a job that has one.
type Screen struct {
	answered sync.WaitGroup

	mu       sync.Mutex // guards the rest
	emulator *vt.Emulator
	final    string // the screen as Close left it
	painted  bool   // the program has placed its cursor since the last Snapshot
	lines    int    // printed since then
	appKeys  bool
	editing  bool // pastes are bracketed, as while a line editor waits
}

// NewScreen returns a terminal that writes its answers to the program's
// queries to input. It must be closed.
func NewScreen(input io.Writer) *Screen {
	emulator := vt.NewEmulator(Columns, Rows)
	emulator.SetScrollbackSize(1)
	s := &Screen{emulator: emulator}
	// A progress line at the foot of a scrolling log also places the cursor, so
	// only the top row counts as painting the screen.
	emulator.RegisterCsiHandler('H', func(params ansi.Params) bool {
		row, _, _ := params.Param(0, 1)
		if row <= 1 {
			s.painted, s.lines = true, 0
		}
		return false
	})
	// The emulator takes a step for each of a count, however large.
	for _, code := range "@ILMPSTXZb" {
		emulator.RegisterCsiHandler(int(code), func(params ansi.Params) bool {
			if count, _, _ := params.Param(0, 1); count > maxColumn {
				params[0] = maxColumn
			}
			return false
		})
	}
	setMode := func(on bool) func(ansi.Mode) {
		return func(mode ansi.Mode) {
			switch mode {
			case ansi.ModeCursorKeys:
				s.appKeys = on
			case ansi.ModeBracketedPaste:
				s.editing = on
			}
		}
	}
	emulator.SetCallbacks(vt.Callbacks{EnableMode: setMode(true), DisableMode: setMode(false)})
	s.answered.Go(func() {
		// The emulator blocks until its answers are read, also when input is gone.
		_, _ = io.Copy(input, emulator)
		_, _ = io.Copy(io.Discard, emulator)
	})
	return s
}

// Write shows the program's output.
func (s *Screen) Write(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.emulator == nil {
		return
	}
	for line := range bytes.Lines(data) {
		_, _ = s.emulator.Write(line) // It fails only once closed.
		// A program that scrolls after "clear" prints lines after all.
		if s.lines += bytes.Count(line, []byte("\n")); s.lines > Rows {
			s.painted = false
		}
	}
}

// Full reports whether the program draws a screen, as opposed to printing lines.
func (s *Screen) Full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.painted || s.emulator != nil && s.emulator.IsAltScreen()
}

// Editing reports whether a line editor seems to be waiting.
func (s *Screen) Editing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.editing
}

// Snapshot returns the screen as text.
func (s *Screen) Snapshot() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.painted = false
	return s.text()
}

func (s *Screen) text() string {
	if s.emulator == nil {
		return s.final
	}
	var text strings.Builder
	for line := range strings.Lines(s.emulator.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return Line(strings.TrimRight(text.String(), "\n"))
}

// Close keeps the last screen and frees the emulator, which takes megabytes.
func (s *Screen) Close() {
	s.mu.Lock()
	if s.emulator != nil {
		s.final = s.text()
		// Closing the emulator itself would race with the read of its answers.
		if pipe, ok := s.emulator.InputPipe().(io.Closer); ok {
			_ = pipe.Close()
		}
		s.emulator = nil
	}
	s.mu.Unlock()
	s.answered.Wait()
}
