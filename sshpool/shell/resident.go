package shell

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
)

const (
	// lingerLimit is how long a finished command's children may hold its pipes
	// before the shell is left to them and its channel is freed.
	lingerLimit = time.Second
	// near is a round trip so short that the next runner may as well start after
	// the reply, where it does not compete with it.
	near = time.Millisecond
	// unhurried is how long after its reply an Unhurried request's shell starts its next runner.
	unhurried = 100 * time.Millisecond
)

// again has a Resident start its next runner.
const again = "again\n"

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

	// The nonce of the shell's own marks begins with that of its commands' marks,
	// so one that lands in a task's files is never taken for output.
	name, nonce, commandNonce string
	notify                    func()
	ready                     chan struct{} // closed when the login is over, or the shell is

	mu      sync.Mutex // guards the rest
	run     *Run
	count   int
	idle    [2]bool
	over    bool
	leaving bool // it takes no more commands, but output may be on its way
	silent  bool
	login   string
	found   []Task
	timer   *time.Timer   // ends the shell if its command does not let go of it
	sent    chan struct{} // closed when the last write is done
	owed    bool          // again is yet to be sent
	paid    time.Time     // when it was, if it had been owed
}

// StartResident starts a shell on ch. Unless the host is known to have one, it
// waits for the hello, and has the shell report the tasks that run there. It
// calls notify whenever the shell's Stage changes.
func StartResident(ch *link.Channel, known bool, notify func()) (*Resident, error) {
	s := &Resident{
		Channel: ch, Opened: time.Now(), Surveys: !known, notify: notify, ready: make(chan struct{}),
		name: NewName(), commandNonce: NewName(),
	}
	s.nonce = s.commandNonce + "-"
	script := s.script()
	boot := earlyBootLine(ch.Conn, script)
	if known {
		if err := launch(ch, boot, setup(script)); err != nil {
			return nil, err
		}
		ch.Farewell = s.farewell
		// Nothing could be known of a command that was sent on a dropped channel.
		if !ch.Conn.DropsChannels() {
			go func() { s.listen(Greet(ch, false)) }()
		} else if stdout, stderr, err := Greet(ch, false); err == nil {
			go s.listen(stdout, stderr, nil)
		} else {
			s.listen(nil, nil, err)
		}
		return s, nil
	}
	stdout, stderr, err := probe(ch, boot, script)
	if err != nil {
		return nil, err
	}
	ch.Farewell = s.farewell
	go s.listen(stdout, stderr, nil)
	return s, nil
}

// farewell is for a shell that is closed at rest, which then leaves no note. One
// whose pipes are held gets none, so that it frees its channel.
func (s *Resident) farewell() string {
	stage, _ := s.Stage()
	if run := s.current(); run != nil && (stage != Ready || !run.done()) {
		return ""
	}
	return "bye\n"
}

func (s *Resident) script() string {
	survey := ""
	if s.Surveys {
		survey = "survey"
	}
	return fmt.Sprintf("%sshell=%s nonce=%s _sm_runner=%s\n", residentScript(), s.name, s.nonce, Quote(runnerScript())) + call("resident", survey)
}

// Silent reports, once LoggedIn is closed, that no shell answered at all.
func (s *Resident) Silent() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.silent
}

// after needs the mutex, and holds it when it calls act. It replaces the act
// before, and the next command calls it off.
func (s *Resident) after(delay time.Duration, act func()) {
	if s.timer != nil {
		s.timer.Stop()
	}
	run := s.run
	s.timer = time.AfterFunc(delay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.run == run {
			act()
		}
	})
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
	return stage, !s.over && !s.leaving
}

// Warming reports that the shell's next runner is probably still starting.
func (s *Resident) Warming() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.paid) < near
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
		Capture: NewCapture(s.commandNonce, write), Shell: s, Name: request.Name, unhurried: request.Unhurried,
		Started: make(chan struct{}), Tied: make(chan struct{}), Switched: make(chan struct{}), Broken: make(chan struct{}),
	}
	later := request.Unhurried || s.Channel.Conn.Within(near)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over || s.leaving {
		run.Unstarted = true
		close(run.Broken)
		return run
	}
	s.payAgain()
	s.count++
	s.run, s.idle, s.owed = run, [2]bool{}, later
	run.Process.Tag = fmt.Sprintf("%s.%d.", s.name, s.count)
	s.send(func() {
		text := request.forResident(s.commandNonce, s.Opened.Before(asked))
		if !later {
			text += again
		}
		_, _ = io.WriteString(s.Channel, text)
	})
	return run
}

// payAgain needs the mutex.
func (s *Resident) payAgain() {
	if s.owed {
		s.owed, s.paid = false, time.Now()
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

// Rest is called when the command is done and the shell is to be used again.
func (s *Resident) Rest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.run.unhurried {
		s.payAgain()
	}
	pause := unhurried
	if s.count == 1 {
		pause = lingerLimit // Others may still be logging in.
	}
	s.after(pause, func() {
		s.payAgain()
		s.after(lingerLimit-pause, func() {
			if !s.idle[Stdout] || !s.idle[Stderr] {
				s.end()
			}
		})
	})
}
