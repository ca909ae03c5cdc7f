package files

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool"
)

// maxUnread is how much of a reply's rest, or of its status, is read to keep a worker.
const maxUnread = 1 << 20

// A worker is a channel that runs worker.sh. Between requests it is parked with
// the pool, so that a request costs one round trip.
type worker struct {
	mark   string // starts each request, and ends the output of each
	output *bufio.Reader
}

// A request is one line of script for a worker.
type request struct {
	script  string
	input   func(io.Writer) error // sends what the script reads
	receive func(io.Reader) error // reads what it prints
}

// ask runs a request. A script that fails gives an error that is not a linkError.
func ask(ctx context.Context, remote *sshpool.Remote, req request) error {
	if err := ctx.Err(); err != nil {
		return linkError{err}
	}
	stream, parked := remote.Unpark("files")
	w, _ := parked.(*worker)
	if stream == nil {
		w = &worker{mark: rand.Text()}
		var err error
		if stream, err = remote.Stream(ctx, commonScript+workerScript+"serve "+w.mark); err != nil {
			return linkError{err}
		}
		w.output = bufio.NewReaderSize(stream, 256<<10)
	}
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	reusable, err := w.exchange(stream, req)
	if stop() && reusable {
		stream.Park("files", w)
	} else {
		_ = stream.Close()
	}
	if err != nil && ctx.Err() != nil {
		return linkError{ctx.Err()}
	}
	return err
}

func (w *worker) exchange(stream io.Writer, req request) (reusable bool, err error) {
	// If sending fails, the reply or the lack of one tells why.
	out := &sendWriter{Writer: stream}
	line := w.mark + " " + req.script + "\n"
	if _, err := io.WriteString(out, line); err == nil && req.input != nil {
		if err := req.input(out); err != nil && !out.failed {
			return false, err
		}
	}
	reply := &replyReader{r: w.output, mark: []byte(w.mark)}
	var received error
	if req.receive != nil {
		received = req.receive(reply)
	}
	// What is left is padding, the rest of a block, or not worth waiting for.
	if _, err := io.CopyN(io.Discard, reply, maxUnread); err == nil {
		return false, received
	} else if isLinkError(err) {
		return false, err
	}
	status, err := io.ReadAll(io.LimitReader(&replyReader{r: w.output, mark: []byte{0}}, maxUnread))
	if err != nil {
		return false, err
	}
	inStep := len(status) < maxUnread
	digits, stderr, _ := strings.Cut(string(status), " ")
	switch code, err := strconv.Atoi(digits); {
	case err != nil || code == codeUnfit:
		return false, linkError{errUnfit}
	case code != 0:
		return inStep && req.input == nil, scriptError{stderr}
	}
	return inStep, received
}

// A scriptError is what a failed request wrote to standard error.
type scriptError struct{ stderr string }

func (e scriptError) Error() string { return e.Unwrap().Error() }
func (e scriptError) Unwrap() error { return complaint(e.stderr) }

type sendWriter struct {
	io.Writer
	failed bool
}

func (w *sendWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.failed = w.failed || err != nil
	return n, err
}

// A replyReader reads up to a mark, which it consumes.
type replyReader struct {
	r     *bufio.Reader
	mark  []byte
	clear int // buffered bytes that are known to come before the mark
	ended bool
}

func (r *replyReader) Read(p []byte) (int, error) {
	if r.clear == 0 && !r.ended {
		if _, err := r.r.Peek(len(r.mark)); errors.Is(err, io.EOF) {
			return 0, linkError{fmt.Errorf("the host's shell ended: %w", sshpool.ErrLost)}
		} else if err != nil {
			return 0, linkError{err}
		}
		buffered, _ := r.r.Peek(r.r.Buffered())
		switch r.clear = bytes.Index(buffered, r.mark); r.clear {
		case -1:
			r.clear = len(buffered) - len(r.mark) + 1
		case 0:
			_, _ = r.r.Discard(len(r.mark))
			r.ended = true
		}
	}
	if r.ended {
		return 0, io.EOF
	}
	n, err := r.r.Read(p[:min(len(p), r.clear)])
	r.clear -= n
	return n, err
}
