package testbed

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh/knownhosts"
)

// A Relay is a network link that the test controls.
type Relay struct {
	// Host is the target as reached through the relay, under the same alias.
	Host

	target    string
	roundTrip time.Duration
	wg        sync.WaitGroup
	refusing  atomic.Bool
	accepted  atomic.Int64
	up, down  atomic.Int64
	cutAt     atomic.Int64 // of up plus down; 0 for never

	mu    sync.Mutex // guards links and each one's thawed
	links map[*link]bool
}

type link struct {
	cut    context.CancelFunc
	thawed chan struct{} // nil unless frozen
}

// NewRelay starts a relay to target that adds roundTrip, to the TCP handshake
// too, and does not limit bandwidth.
func NewRelay(t TB, target Host, roundTrip time.Duration) *Relay {
	t.Helper()
	r := &Relay{Host: target, target: target.Addr(), roundTrip: roundTrip, links: map[*link]bool{}}
	listener, port := listen(t)
	r.Hostname, r.Port = loopback, port
	if target.personal {
		r.Host = r.With("HostKeyAlias " + knownhosts.Normalize(target.Addr()))
	}
	ctx, cancel := context.WithCancel(context.Background())
	r.wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.wg.Go(func() { r.carry(ctx, client) })
		}
	})
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		r.wg.Wait()
	})
	return r
}

// Cut closes the open connections, losing what is in flight. New ones work.
func (r *Relay) Cut() { r.each(func(l *link) { l.cut() }) }

// CutAfter calls Cut once n more bytes have passed, counting both ways.
func (r *Relay) CutAfter(n int64) { r.cutAt.Store(r.up.Load() + r.down.Load() + n) }

// Freeze makes the open connections pass nothing, not even a close, as when a
// laptop sleeps. Neither end sees an error. New connections work.
func (r *Relay) Freeze() {
	r.each(func(l *link) {
		if l.thawed == nil {
			l.thawed = make(chan struct{})
		}
	})
}

// Thaw lets frozen connections deliver what they held, and go on.
func (r *Relay) Thaw() {
	r.each(func(l *link) {
		if l.thawed != nil {
			close(l.thawed)
			l.thawed = nil
		}
	})
}

// Refuse sets whether new connections are closed at once.
func (r *Relay) Refuse(refuse bool) { r.refusing.Store(refuse) }

// Accepted counts the connections so far, refused ones too.
func (r *Relay) Accepted() int { return int(r.accepted.Load()) }

// Open counts the connections that are open now.
func (r *Relay) Open() (n int) {
	r.each(func(*link) { n++ })
	return n
}

// Bytes counts what has been delivered to the server and to the client.
func (r *Relay) Bytes() (up, down int64) { return r.up.Load(), r.down.Load() }

func (r *Relay) each(f func(*link)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := range r.links {
		f(l)
	}
}

func (r *Relay) carry(ctx context.Context, client net.Conn) {
	defer client.Close()
	opened := time.Now()
	r.accepted.Add(1)
	if r.refusing.Load() {
		return
	}
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	l := &link{cut: cut}
	r.mu.Lock()
	r.links[l] = true
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.links, l)
	}()

	server, err := new(net.Dialer).DialContext(ctx, "tcp", r.target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() {
		_ = client.Close()
		_ = server.Close()
	})
	// On a real link the client can first send after one round trip, and the
	// server half of one later.
	var wg sync.WaitGroup
	up, down := make(chan packet, 4096), make(chan packet, 4096)
	wg.Go(func() { r.receive(ctx, client, up, opened.Add(r.roundTrip)) })
	wg.Go(func() { r.receive(ctx, server, down, opened.Add(r.roundTrip*3/2)) })
	wg.Go(func() { r.deliver(ctx, l, up, server, &r.up) })
	wg.Go(func() { r.deliver(ctx, l, down, client, &r.down) })
	wg.Wait()
}

// A packet with no data is the end of its stream.
type packet struct {
	data []byte
	due  time.Time
}

const packetSize = 256 << 10

var buffers = sync.Pool{New: func() any { return new([packetSize]byte) }}

func (r *Relay) receive(ctx context.Context, from net.Conn, queue chan<- packet, earliest time.Time) {
	defer close(queue)
	buffer := buffers.Get().(*[packetSize]byte)
	for {
		n, _ := from.Read(buffer[:])
		p := packet{data: buffer[:n], due: time.Now().Add(max(0, time.Until(earliest)) + r.roundTrip/2)}
		if n < packetSize/16 {
			p.data = slices.Clone(p.data)
		} else {
			buffer = buffers.Get().(*[packetSize]byte)
		}
		select {
		case queue <- p:
		case <-ctx.Done():
			return
		}
		if n == 0 {
			return
		}
	}
}

func (r *Relay) deliver(ctx context.Context, l *link, queue <-chan packet, to net.Conn, count *atomic.Int64) {
	// SSH has no use for a half-closed connection, so either end closes both.
	defer l.cut()
	sleep, release := preciseSleeper()
	defer release()
	for p := range queue {
		sleep(time.Until(p.due))
		r.mu.Lock()
		thawed := l.thawed
		r.mu.Unlock()
		if thawed != nil {
			select {
			case <-thawed:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil || !r.write(to, p.data, count) {
			return
		}
		if cap(p.data) == packetSize {
			buffers.Put((*[packetSize]byte)(p.data[:packetSize]))
		}
	}
}

func (r *Relay) write(to net.Conn, data []byte, count *atomic.Int64) bool {
	if limit := r.cutAt.Load(); limit > 0 {
		left := max(0, limit-r.up.Load()-r.down.Load())
		if left <= int64(len(data)) && r.cutAt.CompareAndSwap(limit, 0) {
			data = data[:left]
			defer r.Cut()
		}
	}
	count.Add(int64(len(data)))
	_, err := to.Write(data)
	return err == nil
}
