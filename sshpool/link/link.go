// Package link keeps the connections to one host: it shares dials, sends
// keepalives, and deals out session channels within the server's limit,
// opening another connection when they run out.
package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/dial"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

const (
	// defaultChannels is sshd's default MaxSessions. A lower limit is learned from a refusal.
	defaultChannels = 10
	// maxConns bounds the connections to one host. Urgent work may open two more.
	maxConns = 32
)

// ErrLost means that the connection broke.
var ErrLost = errors.New("the connection broke")

// DialFunc connects. With extra, the host's other connections have no channel left.
type DialFunc func(ctx context.Context, extra bool) (conn *dial.Client, release func(), err error)

// Link is the connections to one host.
type Link struct {
	ctx     context.Context // ends with the pool
	host    *hosts.Host
	dial    DialFunc
	onState func() // called when a connection comes or goes
	running sync.WaitGroup

	mu       sync.Mutex // guards the rest, and the counts in each Conn
	conns    []*Conn
	dialing  *attempt
	noMore   time.Time // until then, no extra connection is tried
	parked   []*Channel
	yielding map[*Channel]bool
	changed  chan struct{}
	lifetime int
}

type attempt struct {
	done     chan struct{}
	err      error
	extra    bool // the host has other connections
	unwanted bool // those were closed on purpose meanwhile; the Link's mutex guards it
}

// New returns a Link that has not connected yet.
func New(ctx context.Context, host *hosts.Host, dial DialFunc, onState func()) *Link {
	return &Link{ctx: ctx, host: host, dial: dial, onState: onState, changed: make(chan struct{}), yielding: map[*Channel]bool{}}
}

// Changed is closed when a channel is freed or parked, or a connection comes or goes.
func (l *Link) Changed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.changed
}

// Notify wakes those who wait on Changed.
func (l *Link) Notify() { l.update(func() {}) }

func (l *Link) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	close(l.changed)
	l.changed = make(chan struct{})
}

// Connected reports whether a connection is open.
func (l *Link) Connected() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.conns) > 0
}

// Lifetime changes each time the last connection ends. What was learned about
// the host's account holds for one lifetime.
func (l *Link) Lifetime() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lifetime
}

// Conn returns a connection, dialling if there is none. Concurrent callers
// share the dial, and its failure is not remembered.
func (l *Link) Conn(ctx context.Context) (*Conn, error) {
	for {
		l.mu.Lock()
		if len(l.conns) > 0 {
			conn := l.conns[0]
			l.mu.Unlock()
			if !conn.overslept() || conn.answers(Prompt) {
				return conn, nil
			}
			continue
		}
		if l.ctx.Err() != nil {
			l.mu.Unlock()
			return nil, context.Cause(l.ctx)
		}
		if errors.Is(ctx.Err(), context.Canceled) {
			l.mu.Unlock()
			return nil, fmt.Errorf("%s: %w", l.host.Alias, context.Cause(ctx))
		}
		dialing := l.startDial()
		l.mu.Unlock()
		select {
		case <-dialing.done:
			if dialing.err != nil {
				return nil, dialing.err
			}
		case <-ctx.Done():
			return nil, fmt.Errorf("%s: still connecting: %w", l.host.Alias, context.Cause(ctx))
		}
	}
}

// startDial needs the mutex. The dial belongs to the Link and not to a caller,
// so that a question to the person stays open when a call gives up.
func (l *Link) startDial() *attempt {
	if l.dialing != nil {
		return l.dialing
	}
	dialing := &attempt{done: make(chan struct{}), extra: len(l.conns) > 0}
	l.dialing = dialing
	l.running.Go(func() {
		client, release, err := l.dial(l.ctx, dialing.extra)
		conn := &Conn{Client: client, link: l, dead: make(chan struct{}), limit: defaultChannels, used: time.Now()}
		l.update(func() {
			l.dialing, dialing.err = nil, err
			switch {
			case err == nil && dialing.unwanted:
				_ = client.Close() // own sees that.
			case err == nil:
				conn.inUse, conn.forget = context.WithCancel(l.ctx)
				l.conns = append(l.conns, conn)
			case dialing.extra && dial.Transient(err):
				l.noMore = time.Now().Add(2 * time.Second)
			case dialing.extra:
				l.noMore = time.Now().Add(idleExpiry)
			}
		})
		close(dialing.done)
		if err == nil {
			defer release()
			l.own(conn)
		}
	})
	return dialing
}

// own looks after a connection until it ends.
func (l *Link) own(conn *Conn) {
	l.onState()
	l.running.Go(conn.keep)
	defer context.AfterFunc(l.ctx, func() { l.hangUp(conn) })()
	_ = conn.Wait() // Why it ended changes nothing.
	_ = conn.Close()
	l.update(func() { l.forget(conn) })
	close(conn.dead)
	l.onState()
}

// forget needs the mutex. It takes a connection out of use, and returns its parked channels.
func (l *Link) forget(conn *Conn) (parked []*Channel) {
	if index := slices.Index(l.conns, conn); index >= 0 {
		l.conns = slices.Delete(l.conns, index, index+1)
		conn.forget()
		if len(l.conns) == 0 {
			l.lifetime++
			l.noMore = time.Time{}
		}
	}
	return l.takeParked(func(ch *Channel) bool { return ch.Conn == conn })
}

// hangUp closes a connection after its idle shells were told that it is on purpose.
func (l *Link) hangUp(conn *Conn) {
	var parked []*Channel
	l.update(func() { parked = l.forget(conn) })
	for _, ch := range parked {
		ch.Close()
	}
	// A socket that is closed with unread data is reset, and may lose the farewells.
	limit := time.After(100 * time.Millisecond)
wait:
	for _, ch := range parked {
		select {
		case <-ch.closed:
		case <-limit:
			break wait
		}
	}
	conn.kill()
}

// Disconnect closes every connection. The next use logs in afresh.
func (l *Link) Disconnect() {
	l.mu.Lock()
	conns := slices.Clone(l.conns)
	if l.dialing != nil {
		l.dialing.unwanted = l.dialing.extra
	}
	l.mu.Unlock()
	var closing sync.WaitGroup
	for _, conn := range conns {
		closing.Go(func() { l.hangUp(conn) })
	}
	closing.Wait()
}

// Wait returns when the pool's context has ended and the connections are closed.
func (l *Link) Wait() {
	<-l.ctx.Done()
	l.Notify() // Whoever takes the mutex after this starts no dial.
	l.running.Wait()
}
