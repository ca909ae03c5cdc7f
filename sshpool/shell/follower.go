package shell

import (
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/sshmcp/sshmcp/sshpool/link"
)

// Stand is what a Follower has heard of its task.
type Stand int

// The stands of a task.
const (
	Going    Stand = iota
	Ended          // output may still be on its way into its files
	Recorded       // it has ended, and its files are complete
	Missing        // its directory is gone or damaged
)

// Follower streams a task's files from its host, on a channel of its own.
type Follower struct {
	// Changed receives a value when output or news of the task has arrived.
	Changed chan struct{}
	// Closed is closed when the channel has ended.
	Closed chan struct{}

	channel *link.Channel
	task    Task
	capture *Capture
	skipped func(stream int, count int64)

	mu      sync.Mutex // guards the rest
	streams [2]followed
	untaken [2]int // requests that the host has yet to read; till then, it answers earlier ones
	over    *Task
	stand   Stand
	got     int64
	stopped bool
}

// followed is where one stream's sender is.
type followed struct {
	at         int64 // offset of the next byte that it sends
	held       int64 // bytes that have come beyond that, and may begin a mark
	live       bool  // it follows the newest piece
	end, limit int64 // the stream's size when that began, and where the piece is full
}

// Follow starts a Follower that feeds capture. It calls skipped for output that
// it passes over, or that the host has dropped. Nothing flows before Request.
func Follow(ch *link.Channel, task Task, capture *Capture, skipped func(stream int, count int64)) (*Follower, error) {
	f := &Follower{Changed: make(chan struct{}, 1), Closed: make(chan struct{}), channel: ch, task: task, capture: capture, skipped: skipped}
	nonce := NewName()
	if err := Launch(ch, followScript()+"nonce="+nonce+"\n"+call("follow", task.Name)); err != nil {
		return nil, err
	}
	go func() {
		defer close(f.Closed)
		stdout, stderr, err := Greet(ch, false)
		if err != nil {
			return
		}
		for stream, reader := range []io.Reader{stdout, stderr} {
			go f.read(stream, nonce, reader)
		}
		<-ch.Exited()
	}()
	return f, nil
}

func (f *Follower) read(stream int, nonce string, reader io.Reader) {
	frames := NewFrames(nonce, func(data []byte) { f.text(stream, data) }, func(message string) { f.mark(stream, message) })
	buffer := make([]byte, 32<<10)
	for err := error(nil); err == nil; {
		var size int
		size, err = reader.Read(buffer)
		f.change(func() {
			_, _ = frames.Write(buffer[:size])
			f.streams[stream].held = int64(len(frames.held))
		})
	}
}

func (f *Follower) change(apply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.stopped {
		apply()
	}
	select {
	case f.Changed <- struct{}{}:
	default:
	}
}

// text feeds what is new. After a Request, some bytes may come twice.
func (f *Follower) text(stream int, data []byte) {
	at := f.streams[stream].at
	f.streams[stream].at += int64(len(data))
	f.got += int64(len(data))
	have, ended := f.capture.Progress(stream)
	if at > have && !ended {
		f.capture.Skip(stream, at-have)
		f.skipped(stream, at-have)
	}
	f.capture.Feed(stream, data[min(max(have-at, 0), int64(len(data))):])
}

func (f *Follower) mark(stream int, message string) {
	state := &f.streams[stream]
	switch kind, value, _ := strings.Cut(message, " "); kind {
	case "at", "live":
		*state = followed{live: kind == "live"}
		_, _ = fmt.Sscan(value, &state.at, &state.end, &state.limit) // "at" has only the first.
	case "taken":
		f.untaken[stream]--
		state.live = false
	case "stopped":
		state.live, state.limit = true, state.at
	case "missing":
		f.stand = Missing
	case "recorded":
		if f.over != nil {
			f.stand = Recorded
		}
	case "task":
		if task, err := parseTask(value); err == nil {
			f.over, f.stand = &task, Ended
		} else {
			f.stand = Missing
		}
	}
}

// Request has a stream sent from where the capture is, or from backlog bytes
// before its end if that is later.
func (f *Follower) Request(stream int, backlog int64) {
	from, _ := f.capture.Progress(stream)
	f.ask(stream, fmt.Sprintf(" %d %d %d", f.task.Base[stream], from, backlog))
}

// Pause stops a stream until the next Request.
func (f *Follower) Pause(stream int) { f.ask(stream, "") }

func (f *Follower) ask(stream int, rest string) {
	f.mu.Lock()
	f.untaken[stream]++
	f.mu.Unlock()
	_, _ = io.WriteString(f.channel, streamNames[stream]+rest+"\n") // If this fails, Closed follows.
}

// Position reports whether a stream has caught up with the host, and whether it
// has come to the end of a piece and needs another Request.
func (f *Follower) Position(stream int) (caughtUp, pieceFull bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := f.streams[stream]
	live := state.live && f.untaken[stream] <= 0
	return live && state.at >= state.end, live && state.at+state.held >= state.limit
}

// Received counts the bytes of output that have come, with those that came twice.
func (f *Follower) Received() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.got
}

// Over returns the task's last report once it has ended, and how it stands.
func (f *Follower) Over() (*Task, Stand) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.over, f.stand
}

// Close ends the following. Nothing is fed afterwards.
func (f *Follower) Close() {
	f.change(func() { f.stopped = true })
	f.channel.Close()
}
