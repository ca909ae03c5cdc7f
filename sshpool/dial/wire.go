package dial

import (
	"bufio"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const bulkRead = 256 << 10

// wire is the byte stream under a connection. Closing it never waits for the other side.
type wire struct {
	net.Conn
	heard  atomic.Pointer[time.Time]
	broken atomic.Bool
	// settled is set once a session starts. Until then sshd leaves Nagle's algorithm on,
	// and each of our delayed ACKs would hold up its next packet for 40 ms.
	settled atomic.Bool
	bulk    *bufio.Reader // nil until a large packet comes

	mu       sync.Mutex // guards cleanups and closed, and is held while they run
	cleanups []func()
	closed   bool
}

func newWire(conn net.Conn) *wire {
	w := &wire{Conn: conn}
	w.heard.Store(new(time.Now()))
	return w
}

func (w *wire) Read(p []byte) (int, error) {
	// The ssh package reads one packet at a time, in two calls. Bulk data is worth a buffer.
	if w.bulk == nil && len(p) > bulkRead/16 {
		w.bulk = bufio.NewReaderSize(readerFunc(w.read), bulkRead)
	}
	if w.bulk != nil {
		return w.bulk.Read(p)
	}
	return w.read(p)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (w *wire) read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if err != nil {
		w.broken.Store(true)
		return n, err
	}
	w.heard.Store(new(time.Now()))
	if tcp, ok := w.Conn.(*net.TCPConn); ok && n < bulkRead/16 && !w.settled.Load() {
		ackNow(tcp)
	}
	return n, nil
}

func (w *wire) Write(p []byte) (int, error) {
	n, err := w.Conn.Write(p)
	if err != nil {
		w.broken.Store(true)
	}
	return n, err
}

// onClose runs cleanup when the wire closes, or now if it has.
func (w *wire) onClose(cleanup func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		cleanup()
	} else {
		w.cleanups = append(w.cleanups, cleanup)
	}
}

// Close is also what the ssh package calls when the connection ends by itself.
func (w *wire) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	w.closed = true
	err := w.Conn.Close()
	for _, cleanup := range w.cleanups {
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
