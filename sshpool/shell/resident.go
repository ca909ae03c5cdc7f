package shell

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
)

// lingerLimit is how long a finished command's children may hold its pipes
// before the shell is left to them and its channel is freed.
const lingerLimit = time.Second

// unhurried is how long after its reply an Unhurried request's shell starts its next runner.
const unhurried = 100 * time.Millisecond

// The words that a Resident takes besides requests.
const (
	again    = "again\n" // start the next runner once the last one's pipes have closed
	farewell = "bye\n"   // the channel closes on purpose, so leave no note
)

// Stage is how near a Resident is to taking a command.
type Stage int

// The stages of a Resident that has no command.
const (
	LoggingIn Stage = iota // a command can be sent, and will wait for the login
	Draining               // the last command's pipes are still open
	Ready
)

// Resident is a shell that stays on a channel and runs one command at a time.
type Resident struct {
	Channel *link.Channel
	Opened  time.Time
	Surveys bool // it reports the tasks that run on the host

	name, nonce, commandNonce string
	notify                    func()
	ready                     chan struct{} // closed when the login is over, or the shell is

	mu     sync.Mutex // guards the rest
	run    *Run
	count  int
	idle   [2]bool
	over   bool
	silent bool
	login  string
	found  []Task
	linger *time.Timer
	sent   chan struct{} // closed when the last write is done
	owed   bool          // again is yet to be sent
}

// Run is a command that was sent to a Resident. Each channel is closed when its event happens.
type Run struct {
	*Capture
	Shell *Resident
	Name  string
	// Process is complete once Started is closed.
	Process Process

	Started  chan struct{}
	Tied     chan struct{} // it cannot become a task, as no directory is writable
	Switched chan struct{} // it is a task, and all that it printed before has arrived
	Broken   chan struct{} // the shell has ended, or can no longer be heard
	// Once Broken is closed, Unstarted proves that the command never ran.
	Unstarted bool

	started  bool
	tied     bool
	switched [2]bool
}

// StartResident starts a shell on ch. On a host that is known to have one it
// waits for nothing; otherwise it waits for the hello, and has the shell report
// the tasks that run there. It calls notify whenever the shell's Stage changes.
func StartResident(ch *link.Channel, known bool, notify func()) (*Resident, error) {
	s := &Resident{
		Channel: ch, Opened: time.Now(), Surveys: !known, notify: notify, ready: make(chan struct{}),
		name: NewName(), nonce: NewName(), commandNonce: NewName(),
	}
	text := fmt.Sprintf("%sshell=%s nonce=%s command_nonce=%s _sm_runner=%s\n", residentScript(), s.name, s.nonce, s.commandNonce, Quote(runnerScript()))
	if known {
		if err := Launch(ch, text+call("resident", "")); err != nil {
			return nil, err
		}
		ch.Farewell = farewell
		go func() { s.listen(Greet(ch, false)) }()
		return s, nil
	}
	stdout, stderr, err := Probe(ch, text+call("resident", "survey"))
	if err != nil {
		return nil, err
	}
	ch.Farewell = farewell
	go s.listen(stdout, stderr, nil)
	return s, nil
}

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
			s.Channel.Drain(read)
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

// Silent reports, once LoggedIn is closed, that no shell answered at all.
func (s *Resident) Silent() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.silent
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
	case kind == "login":
		s.login = value
	case kind == "task":
		if task, err := parseTask(value); err == nil && len(s.found) < maxFound {
			s.found = append(s.found, task)
		}
	case kind == "bye":
		if run != nil && !run.started {
			run.Unstarted = true
		}
		s.end()
	case run == nil:
	case kind == "started" && !run.started:
		run.started = true
		run.Process.PID, run.Process.Born, _ = strings.Cut(value, " ")
		close(run.Started)
	case kind == "tied" && !run.tied:
		run.tied = true
		close(run.Tied)
	case kind == "switched" && !run.switched[stream]:
		if run.switched[stream] = true; run.switched[Stdout] && run.switched[Stderr] {
			close(run.Switched)
			s.end()
		}
	}
}

// Stage reports how near the shell is to taking a command, and whether it ever will.
func (s *Resident) Stage() (stage Stage, usable bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.idle[Stdout] && s.idle[Stderr]:
		stage = Ready
	case s.count > 0:
		stage = Draining
	}
	return stage, !s.over
}

// LoggedIn is closed when the start-up files have run, or the shell has ended.
func (s *Resident) LoggedIn() <-chan struct{} { return s.ready }

// Login says what fell short at login, if anything, and which tasks were found.
func (s *Resident) Login() (trouble string, found []Task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.login, s.found
}

// Send starts a command on a shell that is Ready or LoggingIn, and passes its
// output to write. A shell that logged in before the time asked first checks
// that the start-up files are as they were.
func (s *Resident) Send(request Request, asked time.Time, write func(stream int, data []byte)) *Run {
	run := &Run{
		Capture: NewCapture(s.commandNonce, write), Shell: s, Name: request.Name,
		Started: make(chan struct{}), Tied: make(chan struct{}), Switched: make(chan struct{}), Broken: make(chan struct{}),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		run.Unstarted = true
		close(run.Broken)
		return run
	}
	if s.linger != nil {
		s.linger.Stop()
	}
	s.payAgain()
	s.count++
	s.run, s.idle, s.owed = run, [2]bool{}, request.Unhurried
	run.Process.Tag = fmt.Sprintf("%s.%d.", s.name, s.count)
	s.send(func() {
		text := request.forResident(s.commandNonce, s.Opened.Before(asked))
		if !request.Unhurried {
			text += again
		}
		_, _ = io.WriteString(s.Channel, text)
	})
	return run
}

// payAgain needs the mutex.
func (s *Resident) payAgain() {
	if s.owed {
		s.owed = false
		s.send(func() { _, _ = io.WriteString(s.Channel, again) })
	}
}

// send needs the mutex. Writes can block, so each waits its turn in a goroutine.
// If one fails, the readers see the channel's end.
func (s *Resident) send(write func()) {
	before, done := s.sent, make(chan struct{})
	s.sent = done
	go func() {
		defer close(done)
		if before != nil {
			<-before
		}
		write()
	}()
}

// Detach ends the shell's input, which makes the running command a task.
func (r *Run) Detach() {
	s := r.Shell
	s.mu.Lock()
	defer s.mu.Unlock()
	s.send(func() { _ = s.Channel.CloseWrite() })
}

// Rest is called when the command is done and the shell is to be used again.
func (s *Resident) Rest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	run := s.run
	if s.owed {
		time.AfterFunc(unhurried, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.run == run {
				s.payAgain()
			}
		})
	}
	s.linger = time.AfterFunc(lingerLimit, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.run == run && (!s.idle[Stdout] || !s.idle[Stderr]) {
			s.end()
		}
	})
}
