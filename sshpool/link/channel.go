package link

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// Exit is how a channel's program ended.
type Exit struct {
	Known  bool // false if the channel closed without saying
	Code   int
	Signal string // without "SIG"
}

// Channel is a session channel, and a slot of its connection's budget.
type Channel struct {
	ssh.Channel
	Conn *Conn
	// Farewell gives the words to write when the channel is closed in good order.
	Farewell func() string

	exit      Exit
	exited    chan struct{}
	closed    chan struct{}
	closeOnce sync.Once
	writing   sync.Mutex // guards the sending side, which x/crypto leaves to its caller

	// While the channel is parked, the Link's mutex guards these.
	value    any
	parkedAt time.Time
}

func (l *Link) adopt(conn *Conn, raw ssh.Channel, requests <-chan *ssh.Request) *Channel {
	ch := &Channel{Channel: raw, Conn: conn, exited: make(chan struct{}), closed: make(chan struct{})}
	conn.Prepare(raw)
	go func() {
		exited := sync.OnceFunc(func() { close(ch.exited) })
		for request := range requests {
			if exit, ok := parseExit(request); ok && !ch.exit.Known {
				ch.exit = exit
				exited()
			}
			_ = request.Reply(false, nil) // A failure shows as the channel's end.
		}
		exited()
		l.update(func() {
			conn.open--
			conn.used = time.Now()
			l.takeParked(func(parked *Channel) bool { return parked == ch })
		})
		close(ch.closed)
	}()
	return ch
}

func parseExit(request *ssh.Request) (Exit, bool) {
	var status struct{ Code uint32 }
	var signal struct {
		Name string
		Rest []byte `ssh:"rest"`
	}
	switch {
	case request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &status) == nil:
		return Exit{Known: true, Code: int(status.Code)}, true
	case request.Type == "exit-signal" && ssh.Unmarshal(request.Payload, &signal) == nil:
		return Exit{Known: true, Code: -1, Signal: fmt.Sprintf("%.12s", signal.Name)}, true
	}
	return Exit{}, false
}

// Start sends an exec, subsystem or shell request. With confirm it waits a
// round trip to learn of a refusal.
func (ch *Channel) Start(kind, argument string, confirm bool) error {
	var payload []byte
	if kind != "shell" {
		payload = ssh.Marshal(struct{ Argument string }{argument})
	}
	return ch.request(kind, payload, confirm)
}

// Terminal asks for a terminal, before Start.
func (ch *Channel) Terminal(columns, rows uint32) error {
	const utf8Input = "\x2a\x00\x00\x00\x01\x00" // IUTF8 on, then the end of the modes
	return ch.request("pty-req", ssh.Marshal(struct {
		Term                         string
		Columns, Rows, Width, Height uint32
		Modes                        string
	}{"xterm-256color", columns, rows, 0, 0, utf8Input}), true)
}

// Signal asks the server to signal the program. Many servers do not.
func (ch *Channel) Signal(name ssh.Signal) {
	_ = ch.request("signal", ssh.Marshal(struct{ Name ssh.Signal }{name}), false)
}

func (ch *Channel) request(kind string, payload []byte, confirm bool) error {
	defer ch.Conn.Expect(Prompt)()
	granted, err := ch.SendRequest(kind, confirm, payload)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", ch.Conn.link.host.Alias, ErrLost)
	case confirm && !granted:
		return fmt.Errorf("%s: %w the %s request", ch.Conn.link.host.Alias, ErrRefused, kind)
	}
	return nil
}

// Write sends to the program's standard input.
func (ch *Channel) Write(data []byte) (int, error) {
	ch.writing.Lock()
	defer ch.writing.Unlock()
	return ch.Channel.Write(data)
}

// CloseWrite ends the program's standard input.
func (ch *Channel) CloseWrite() error {
	ch.writing.Lock()
	defer ch.writing.Unlock()
	return ch.Channel.CloseWrite()
}

// Close starts to close the channel, and does not wait: a frozen link would
// block it. The slot is free once the server has closed its side.
func (ch *Channel) Close() {
	ch.closeOnce.Do(func() {
		ch.Conn.closing.Store(ch)
		go func() {
			// On a broken channel these fail, and there is nothing left to close.
			if ch.Farewell != nil && ch.writing.TryLock() {
				_, _ = ch.Channel.Write([]byte(ch.Farewell()))
				ch.writing.Unlock()
			}
			_ = ch.Channel.Close()
		}()
	})
}

// Exited is closed when the program has ended or the channel has closed.
// Output may still follow.
func (ch *Channel) Exited() <-chan struct{} { return ch.exited }

// Exit waits for Exited and returns the outcome.
func (ch *Channel) Exit() Exit {
	<-ch.exited
	return ch.exit
}

func (ch *Channel) ended() bool {
	select {
	case <-ch.exited:
		return true
	default:
		return false
	}
}

// Broke waits for Exited, and reports whether the cause was the connection's end.
func (ch *Channel) Broke() bool { return !ch.Exit().Known && ch.Conn.Died() }

// Drain waits, after the program has ended, until read is closed, and reports
// whether it was. It gives up when the connection falls silent, as children of
// the program can hold its streams open.
func (ch *Channel) Drain(read <-chan struct{}) bool {
	const limit = 20 * time.Second
	// The rest may be waiting for the window to open.
	ch.Conn.link.mu.Lock()
	silence := 300*time.Millisecond + 3*ch.Conn.roundTrip
	ch.Conn.link.mu.Unlock()
	for start := time.Now(); time.Since(start) < limit; {
		select {
		case <-read:
			return true
		case <-time.After(silence):
			if time.Since(ch.Conn.Heard()) >= silence {
				return false
			}
		}
	}
	return false
}
