package sshpool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

const (
	streamBuffer = 256 << 10
	maxStderr    = 64 << 10
)

// Stream is a program on a channel of its own, for bulk data. If the link
// breaks or freezes, its reads and writes fail with ErrLost.
type Stream struct {
	remote  *Remote
	channel *link.Channel
	// A channel's reads and writes end only when the server agrees. Pipes in
	// front of them let Close end both at once.
	reader *io.PipeReader
	writer *io.PipeWriter
	ended  chan struct{} // closed when stderr and failed are set, and the output has been passed on
	closed chan struct{}
	stderr []byte
	failed error
	expect func(on bool)
	close  func()
}

type parkedStream struct {
	stream *Stream
	kind   string
	value  any
}

// Stream runs a POSIX sh script. It returns after one round trip; what
// start-up files print is left out.
func (r *Remote) Stream(ctx context.Context, script string) (*Stream, error) {
	if err := r.requireShell(ctx); err != nil {
		return nil, err
	}
	ch, err := r.link.Open(ctx, false)
	if err != nil {
		return nil, err
	}
	if err := shell.Launch(ch, script); err != nil {
		ch.Close()
		return nil, err
	}
	return r.newStream(ch, func() (io.Reader, io.Reader, error) { return shell.Greet(ch, false) }), nil
}

// Subsystem starts one of the server's subsystems, or fails with ErrRefused.
func (r *Remote) Subsystem(ctx context.Context, name string) (*Stream, error) {
	ch, err := r.link.Open(ctx, false)
	if err != nil {
		return nil, err
	}
	if err := ch.Start("subsystem", name, true); err != nil {
		ch.Close()
		return nil, err
	}
	return r.newStream(ch, func() (io.Reader, io.Reader, error) { return ch, ch.Stderr(), nil }), nil
}

func (r *Remote) newStream(ch *link.Channel, open func() (stdout, stderr io.Reader, err error)) *Stream {
	reader, output := io.Pipe()
	input, writer := io.Pipe()
	s := &Stream{
		remote: r, channel: ch, reader: reader, writer: writer,
		ended: make(chan struct{}), closed: make(chan struct{}), expect: ch.Conn.ExpectAtTimes(link.Prompt),
	}
	s.expect(true)
	s.close = sync.OnceFunc(func() {
		close(s.closed)
		s.expect(false)
		ch.Close()
		_, _ = reader.Close(), input.Close() // Closing a pipe cannot fail.
	})
	lost := fmt.Errorf("%s: %w", r.Host.Alias, ErrLost)
	go func() {
		if _, err := io.CopyBuffer(struct{ io.Writer }{ch}, input, make([]byte, streamBuffer)); err == nil {
			_ = ch.CloseWrite() // If this fails, the reader sees why.
		} else if ch.Broke() {
			input.CloseWithError(lost)
		}
		_ = input.Close()
	}()
	go func() {
		stdout, stderr, err := open()
		if err == nil {
			var reading sync.WaitGroup
			reading.Go(func() {
				s.stderr, _ = io.ReadAll(io.LimitReader(stderr, maxStderr))
				_, _ = io.Copy(io.Discard, stderr)
			})
			_, _ = io.CopyBuffer(output, struct{ io.Reader }{stdout}, make([]byte, streamBuffer))
			_, _ = io.Copy(io.Discard, stdout)
			reading.Wait()
		}
		// The host has a shell, so one that ends without a word has met a passing fault.
		silence, _ := errors.AsType[*shell.SilenceError](err)
		if silence != nil && len(silence.Stdout)+len(silence.Stderr) == 0 || ch.Broke() {
			err = lost
		}
		s.failed = err
		output.CloseWithError(err)
		close(s.ended)
		<-ch.Exited()
		_ = writer.Close()
	}()
	return s
}

func (s *Stream) Read(data []byte) (int, error)  { return s.reader.Read(data) }
func (s *Stream) Write(data []byte) (int, error) { return s.writer.Write(data) }

// CloseWrite ends the program's input.
func (s *Stream) CloseWrite() error { return s.writer.Close() }

// Close frees the channel, and ends any Read, Write or Wait.
func (s *Stream) Close() error {
	s.close()
	return nil
}

// Wait returns how the program ended, once its output has been read.
func (s *Stream) Wait() (code int, stderr []byte, err error) {
	select {
	case <-s.ended:
		if exit := s.channel.Exit(); s.failed == nil && exit.Known {
			return exit.Code, s.stderr, nil
		}
		return -1, s.stderr, s.failed
	case <-s.closed:
		return -1, nil, io.ErrClosedPipe
	}
}

// Park keeps an idle stream, and a value that goes with it, for Unpark.
func (s *Stream) Park(kind string, value any) {
	s.expect(false)
	s.remote.link.Park(s.channel, parkedStream{s, kind, value})
}

// Unpark returns an idle stream of a kind and its value, or nil.
func (r *Remote) Unpark(kind string) (*Stream, any) {
	parked, ok := r.link.Unpark(func(value any) bool {
		parked, ok := value.(parkedStream)
		return ok && parked.kind == kind
	}).(parkedStream)
	if ok {
		parked.stream.expect(true)
	}
	return parked.stream, parked.value
}
