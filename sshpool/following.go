package sshpool

import (
	"errors"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

const (
	// maxUnwatched is how much of a task's output is fetched while nobody watches.
	maxUnwatched = 4 << 20
	// recentOutput is how much is fetched of what a task printed meanwhile. The
	// rest stays on the host until it is asked for.
	recentOutput = 1 << 20
	allOutput    = 1 << 40
	// Once a task is over, its last output is asked for again after lateWords,
	// since some tails look only once a second, and given up after lastWords.
	lateWords, lastWords = 20 * time.Millisecond, 1500 * time.Millisecond
	// slowWords takes its place while there is reason to expect more, as a busy host can take that long.
	slowWords = 15 * time.Second
)

// following is a task's output coming over one channel.
type following struct {
	*command
	source  *shell.Follower
	channel *link.Channel
	expect  func(on bool) // on while somebody watches
	backlog int64         // how far before its end a stream was last asked for
	paused  bool
}

// drive returns when the task or the channel has ended.
func (f *following) drive() {
	defer f.remote.link.Yield(f.channel, false)
	defer f.expect(false)
	f.requestBoth()
	// The end has two witnesses: the marks in the output, and the host's report.
	// If one of them was killed, the other is enough once nothing more can come.
	var late <-chan time.Time
	var heard time.Time
	var known, asked shell.Stand // the host's last word, and its word when output was last asked for
	for got := int64(0); ; {
		changed := f.next()
		over, stand := f.source.Over()
		marked := closed(f.capture.Done())
		switch {
		case over != nil && marked, asked == shell.Recorded && f.caughtUp():
			f.concludeTask(*over, !f.caughtUp())
			return
		case over != nil && stand != known:
			known, late = stand, time.After(lateWords)
		case late == nil && (marked || stand == shell.Missing):
			late = time.After(lastWords)
		}
		f.pace(over != nil)
		f.advance(over)

		select {
		case <-f.source.Changed:
		case <-changed:
		case <-f.source.Closed:
			return
		case <-late:
			switch {
			case marked:
				f.conclude(nil)
				return
			case over == nil:
				f.conclude(&Status{State: Lost, Err: errors.New("its directory on the host is gone or damaged, and its outcome with it")})
				return
			case asked != known:
				asked, heard = known, time.Now()
				f.requestBoth()
			case !f.caughtUp() && got != f.source.Received(): // What comes after that may be a child's, without end.
				heard = time.Now()
			case (!f.caughtUp() || hasMarks(*over)) && time.Since(heard) < slowWords:
			case f.linkIsClear():
				f.concludeTask(*over, !f.caughtUp())
				return
			}
			got, late = f.source.Received(), time.After(lastWords)
		}
	}
}

// linkIsClear reports that the link works, and was holding no output back.
func (f *following) linkIsClear() bool {
	got := f.source.Received()
	took, err := f.channel.Conn.RoundTrip()
	return err == nil && (took < lastWords || got == f.source.Received())
}

func (f *following) caughtUp() bool {
	out, _ := f.source.Position(shell.Stdout)
	errOut, _ := f.source.Position(shell.Stderr)
	return out && errOut
}

func (f *following) requestBoth() {
	f.source.Request(shell.Stdout, f.backlog)
	f.source.Request(shell.Stderr, f.backlog)
}

// pace pauses a flood that nobody watches, and watches the link while somebody does.
func (f *following) pace(over bool) {
	watched, flooded := f.attention()
	f.expect(watched)
	f.remote.link.Yield(f.channel, !watched)
	switch {
	case f.paused && (watched || over):
		f.paused, f.backlog = false, recentOutput
		f.requestBoth()
	case !f.paused && flooded && !over:
		f.paused = true
		f.source.Pause(shell.Stdout)
		f.source.Pause(shell.Stderr)
	}
}

func (j *Job) attention() (watched, flooded bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.watchers > 0, j.unwatched > maxUnwatched
}

// advance moves on to each stream's next piece, and records whether the host has more.
func (f *following) advance(over *shell.Task) {
	behind, heard := over != nil, false
	for stream := range f.Logs {
		caughtUp, pieceFull := f.source.Position(stream)
		if _, ended := f.capture.Progress(stream); pieceFull && !ended {
			f.source.Request(stream, allOutput)
		}
		behind, heard = behind || !caughtUp, heard || caughtUp
	}
	f.mu.Lock()
	news, lost := f.behind != behind, f.status.State == Lost
	if over != nil {
		f.status.Ending = ending(*over)
	}
	f.mu.Unlock()
	if lost && heard && over == nil {
		f.setState(Running, nil)
	}
	if news {
		f.update(func() { f.behind = behind })
	}
}
