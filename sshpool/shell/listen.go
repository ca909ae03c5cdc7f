package shell

import (
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"
)

// stallLimit is how long one stream may be silent behind the other, before what
// carries it counts as killed.
const stallLimit = 3 * time.Second

// listen reads the shell's streams until they end.
func (s *Resident) listen(stdout, stderr io.Reader, err error) {
	if err == nil {
		var reading sync.WaitGroup
		for stream, reader := range []io.Reader{stdout, stderr} {
			reading.Go(func() {
				text := func(data []byte) {
					if run := s.current(); run != nil {
						run.Feed(stream, data)
					}
				}
				_, _ = io.Copy(NewFrames(s.nonce, text, func(message string) { s.mark(stream, message) }), reader)
			})
		}
		// Processes that outlive the server's child can keep the streams open.
		read := make(chan struct{})
		go func() { reading.Wait(); close(read) }()
		select {
		case <-read:
		case <-s.Channel.Exited():
			// On a busy host, the last words of a hand-over can come long after the exit.
			if !s.Channel.Drain(read) && s.handingOver() {
				select {
				case <-read:
				case <-s.current().Broken:
				case <-time.After(stallLimit):
				}
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var silence *SilenceError
	if s.silent = errors.As(err, &silence); s.silent && silence.Exit.Known && s.run != nil {
		s.run.Unstarted = true
	}
	s.end()
}

func (s *Resident) handingOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.over && s.run != nil && s.run.becomingTask()
}

func (s *Resident) current() *Run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.run
}

// end needs the mutex.
func (s *Resident) end() {
	if s.over {
		return
	}
	s.over = true
	s.loggedIn()
	s.Channel.Close()
	if s.run != nil {
		close(s.run.Broken)
	}
}

// loggedIn needs the mutex.
func (s *Resident) loggedIn() {
	select {
	case <-s.ready:
	default:
		close(s.ready)
	}
}

func (s *Resident) mark(stream int, message string) {
	kind, value, _ := strings.Cut(message, " ")
	if kind == "ready" || kind == "bye" {
		defer s.notify()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	run := s.run
	switch {
	case s.over:
	case kind == "ready":
		// It counts the commands so far, as the first may come after one that was sent without waiting.
		s.loggedIn()
		s.idle[stream] = value == strconv.Itoa(s.count)
		if s.idle[stream] && run != nil && !run.done() {
			s.endIfStalled(run)
		}
	case kind == "login":
		s.login = value
	case kind == "task":
		if task, err := parseTask(value); err == nil && len(s.found) < maxFound {
			s.found = append(s.found, task)
		}
	case kind == "bye":
		// It counts the commands that started.
		s.leaving = true
		if run != nil && value != strconv.Itoa(s.count) {
			run.Unstarted = true
		}
		if run == nil || run.Unstarted || run.started && run.done() {
			s.end()
		}
	case kind == "over":
		// Unless the end of its input was the cause, part of it was killed.
		if !s.leaving && (run == nil || !run.detached) {
			s.end()
		}
	case run != nil:
		run.mark(stream, kind, value)
	}
}

// endIfStalled needs the mutex. It is called when one stream has brought all of a command's output.
func (s *Resident) endIfStalled(run *Run) {
	fed, since := run.Fed(), time.Now()
	s.after(stallLimit, func() {
		switch {
		case run.done():
		case run.becomingTask(): // The other stream may have turned to the task's files. The host bounds that.
			s.endIfStalled(run)
		case run.Fed() == fed && s.Channel.Conn.Heard().Sub(since) > stallLimit/4: // The link is not the cause.
			s.end()
		default:
			s.endIfStalled(run)
		}
	})
}
