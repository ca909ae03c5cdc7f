package dial

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// link is the byte stream under a connection. Closing it never waits for the other side.
type link struct {
	net.Conn
	heard  atomic.Pointer[time.Time]
	broken atomic.Bool
	// settled is set once a session starts. Until then sshd leaves Nagle's algorithm on,
	// and each of our delayed ACKs would hold up its next packet for 40 ms.
	settled atomic.Bool

	mu       sync.Mutex // guards cleanups and closed, and is held while they run
	cleanups []func()
	closed   bool
}

func newLink(conn net.Conn) *link {
	l := &link{Conn: conn}
	l.heard.Store(new(time.Now()))
	return l
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	if err != nil {
		l.broken.Store(true)
		return n, err
	}
	l.heard.Store(new(time.Now()))
	if tcp, ok := l.Conn.(*net.TCPConn); ok && !l.settled.Load() {
		ackNow(tcp)
	}
	return n, nil
}

func (l *link) Write(p []byte) (int, error) {
	n, err := l.Conn.Write(p)
	if err != nil {
		l.broken.Store(true)
	}
	return n, err
}

// onClose runs cleanup when the link closes, or now if it has.
func (l *link) onClose(cleanup func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		cleanup()
	} else {
		l.cleanups = append(l.cleanups, cleanup)
	}
}

// Close is also what the ssh package calls when the connection ends by itself.
func (l *link) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	err := l.Conn.Close()
	for _, cleanup := range l.cleanups {
		cleanup()
	}
	return err
}

// detach puts a pipe in front of a stream whose reads, writes or Close could block on a frozen peer.
// Its two goroutines end with that stream.
func detach(r io.Reader, w io.WriteCloser) net.Conn {
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(far, r)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(w, far)
		_ = w.Close()
		_, _ = io.Copy(io.Discard, far) // the reading side reports the end, after the peer's last words
	}()
	return near
}
