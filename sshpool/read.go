package sshpool

import (
	"context"
	"crypto/sha256"
	"regexp"

	"github.com/sshmcp/sshmcp/sshpool/output"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

const scanStep = 256 << 10

// Text is a job's output as a reply shows it.
type Text struct {
	Streams [2]string
	Screen  bool // the first stream is the terminal's screen
	Cut     bool // some was left out, and can be read again
}

func (j *Job) shownTo(stream int) int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.shown[stream]
}

// share renders both streams within one budget. A stream that needs less than
// half leaves the rest to the other.
func share(budget int, render func(stream, budget int) output.Excerpt) (excerpts [2]output.Excerpt, text Text) {
	size := func(e output.Excerpt) int { return len(e.Start) + len(e.End) }
	excerpts[shell.Stderr] = render(shell.Stderr, budget/2)
	excerpts[shell.Stdout] = render(shell.Stdout, budget-size(excerpts[shell.Stderr]))
	if excerpts[shell.Stderr].Left > 0 {
		excerpts[shell.Stderr] = render(shell.Stderr, budget-size(excerpts[shell.Stdout]))
	}
	for stream, excerpt := range excerpts {
		text.Streams[stream] = excerpt.String()
		text.Cut = text.Cut || excerpt.Left > 0
	}
	return excerpts, text
}

// Peek returns the output that was not yet shown.
func (j *Job) Peek(budget int) Text {
	_, text := j.render(budget)
	return text
}

func (j *Job) render(budget int) ([2]output.Excerpt, Text) {
	growing := !j.Status().Final()
	return share(budget, func(stream, budget int) output.Excerpt {
		return output.Render(j.Logs[stream], j.shownTo(stream), budget, growing)
	})
}

// Show is Peek, after which that output counts as shown. For a program that
// draws a screen, it returns the screen.
func (j *Job) Show(budget int) Text {
	excerpts, text := j.render(budget)
	j.mu.Lock()
	for stream, excerpt := range excerpts {
		j.shown[stream] = max(j.shown[stream], excerpt.Next)
	}
	terminal := j.terminal
	j.mu.Unlock()
	if terminal != nil && terminal.screen.Full() {
		screen := terminal.screen.Snapshot()
		return Text{Streams: [2]string{output.RenderFrom(output.Piece{Data: []byte(screen)}, 0, budget).Start}, Screen: true, Cut: true}
	}
	return text
}

// Reread returns each stream from an offset.
func (j *Job) Reread(ctx context.Context, from int64, budget int) (Text, error) {
	var pieces [2]output.Piece
	for stream := range pieces {
		piece := &pieces[stream]
		piece.At = max(from, j.Logs[stream].Size())
		gather := func(next output.Piece) bool {
			if len(piece.Data) == 0 {
				piece.At = next.At
			}
			if next.At != piece.End() {
				return false
			}
			piece.Data = append(piece.Data, next.Data...)
			return len(piece.Data) < 8*budget
		}
		// The short scan spares fetching much from the host. It finds nothing in a gap.
		err := j.Scan(ctx, stream, from, from+8*int64(budget), gather)
		if err == nil && len(piece.Data) == 0 {
			err = j.Scan(ctx, stream, from, j.Logs[stream].Size(), gather)
		}
		if err != nil {
			return Text{}, err
		}
	}
	_, text := share(budget, func(stream, budget int) output.Excerpt {
		size := j.Logs[stream].Size()
		excerpt := output.RenderFrom(pieces[stream], size, budget)
		excerpt.Dropped = min(pieces[stream].At, size) - from
		return excerpt
	})
	return text, nil
}

// Grep returns the lines from an offset on that match, and how many there are.
func (j *Job) Grep(ctx context.Context, pattern *regexp.Regexp, from int64, budget int) (text Text, matches int, err error) {
	if j.Logs[shell.Stderr].Size() > from {
		budget /= 2
	}
	for stream, log := range j.Logs {
		size, grep := log.Size(), output.Grep{Pattern: pattern, Budget: budget}
		if err := j.Scan(ctx, stream, from, size, func(piece output.Piece) bool { grep.Add(piece); return true }); err != nil {
			return Text{}, 0, err
		}
		found, count := grep.Finish(size - from)
		text.Streams[stream], matches = found, matches+count
	}
	return text, matches, nil
}

// Scan passes what is kept of a stream between two offsets to use, until that
// returns false. What is no longer in memory is fetched from the host.
func (j *Job) Scan(ctx context.Context, stream int, from, to int64, use func(output.Piece) bool) error {
	to = min(to, j.Logs[stream].Size())
	for from < to {
		piece := j.Logs[stream].Read(from, int(min(to-from, scanStep)))
		if task := j.record(); piece.At > from && task != nil {
			if more, err := j.fetch(ctx, *task, stream, from, min(piece.At, to), use); err != nil || !more {
				return err
			}
		}
		if piece.At >= to || len(piece.Data) == 0 || !use(piece) {
			break
		}
		from = piece.End()
	}
	return nil
}

func (j *Job) fetch(ctx context.Context, task shell.Task, stream int, from, to int64, use func(output.Piece) bool) (more bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	more = true
	_, err = j.remote.query(ctx, shell.Fetch(task, stream, from, to, func(at int64, data []byte) {
		if more = more && use(output.Piece{At: at, Data: data}); !more {
			cancel()
		}
	}), false)
	if !more {
		return false, nil
	}
	return true, err
}

// Digest is equal for two jobs only if their output is known to be.
func (j *Job) Digest() string {
	hash := sha256.New()
	for _, log := range j.Logs {
		if log.Missing(0, log.Size()) > 0 {
			return j.ID
		}
		for piece := log.Read(0, scanStep); len(piece.Data) > 0; piece = log.Read(piece.End(), scanStep) {
			hash.Write(piece.Data)
		}
	}
	return string(hash.Sum(nil))
}
