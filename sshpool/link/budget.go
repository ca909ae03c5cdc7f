package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// parkedExpiry is how long an idle channel is kept, beyond the keptParked most recent.
	parkedExpiry = time.Minute
	keptParked   = 3
)

// ErrRefused means that the server would not open a channel or start a program.
var ErrRefused = errors.New("the server refused")

// Open returns a session channel. When the connections have none left, it
// closes an idle one or dials again, and failing that waits its turn. Urgent
// work, such as a cancel, always has room.
func (l *Link) Open(ctx context.Context, urgent bool) (*Channel, error) {
	for refusals, breaks := 0, 0; ; {
		conn, err := l.reserve(ctx, urgent)
		if err != nil {
			return nil, err
		}
		conn.awaitClosing()
		start := time.Now()
		stop := conn.Expect(Prompt)
		raw, requests, err := conn.OpenChannel("session", nil)
		stop()
		if err == nil {
			conn.timed(time.Since(start))
			return l.adopt(conn, raw, requests), nil
		}

		var refusal *ssh.OpenChannelError
		if !errors.As(err, &refusal) {
			conn.kill()
			if breaks++; breaks > maxConns {
				return nil, fmt.Errorf("%s: %w", l.host.Alias, ErrLost)
			}
			continue
		}
		// sshd frees a slot a moment after its channel closes, so the first
		// refusal of an idle connection proves nothing.
		refusals++
		others := 0
		l.update(func() {
			conn.open--
			if others = conn.open; others > 0 && refusals > 1 {
				conn.limit = min(conn.limit, others)
			}
		})
		if others == 0 && refusals > 4 {
			return nil, fmt.Errorf("%s: %w to open a session (%q). The account may be for port forwarding only",
				l.host.Alias, ErrRefused, refusal.Message)
		}
		time.Sleep(time.Duration(min(refusals, 10)) * 10 * time.Millisecond)
	}
}

// reserve takes one slot of a connection.
func (l *Link) reserve(ctx context.Context, urgent bool) (*Conn, error) {
	for evicted := false; ; {
		if _, err := l.Conn(ctx); err != nil {
			return nil, err
		}
		l.mu.Lock()
		for _, conn := range l.conns {
			if conn.open < conn.limit {
				conn.open++
				l.mu.Unlock()
				return conn, nil
			}
		}
		changed, patience := l.changed, time.Second
		switch {
		case !evicted && len(l.parked) > 0:
			l.parked[0].Close()
			l.parked = slices.Delete(l.parked, 0, 1)
			evicted = true
		case !evicted && len(l.yielding) > 0 && !l.mayDial(false):
			for ch := range l.yielding {
				ch.Close()
				delete(l.yielding, ch)
				break
			}
			evicted = true
		case l.mayDial(urgent):
			l.startDial()
		default:
			evicted = false
		}
		l.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(patience):
		case <-ctx.Done():
			return nil, fmt.Errorf("%s: still waiting for a free channel: %w", l.host.Alias, context.Cause(ctx))
		}
	}
}

// mayDial needs the mutex. A login that costs the person a code or a touch is
// repeated only for urgent work.
func (l *Link) mayDial(urgent bool) bool {
	switch {
	case len(l.conns) == 0 || l.ctx.Err() != nil || time.Now().Before(l.noMore):
		return false
	case urgent:
		return len(l.conns) < maxConns+2
	default:
		return len(l.conns) < maxConns && !l.conns[0].OneTime
	}
}

// Park keeps a channel for later use, with the value that speaks its protocol.
// The Link closes it when it needs the slot, or when it has been idle for long.
func (l *Link) Park(ch *Channel, value any) {
	l.update(func() {
		if ch.ended() || !slices.Contains(l.conns, ch.Conn) {
			ch.Close()
			return
		}
		ch.value, ch.parkedAt, ch.Conn.used = value, time.Now(), time.Now()
		l.parked = append(l.parked, ch)
	})
}

// Yield says whether a channel that is in use may be closed, when its slot is
// needed and no further connection can be had.
func (l *Link) Yield(ch *Channel, may bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.yielding, ch); may {
		l.yielding[ch] = true
	}
}

// Unpark returns the longest-parked value that want accepts, or nil. It calls
// want with the Link locked.
func (l *Link) Unpark(want func(value any) bool) any {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, ch := range l.parked {
		if !ch.ended() && !ch.Conn.overslept() && want(ch.value) {
			l.parked = slices.Delete(l.parked, i, i+1)
			return ch.value
		}
	}
	return nil
}

// takeParked needs the mutex.
func (l *Link) takeParked(want func(*Channel) bool) (taken []*Channel) {
	l.parked = slices.DeleteFunc(l.parked, func(ch *Channel) bool {
		if !want(ch) {
			return false
		}
		taken = append(taken, ch)
		return true
	})
	return taken
}

// retireIdle closes a connection's surplus idle channels, and reports whether
// the connection itself has expired. An extra connection expires sooner.
func (l *Link) retireIdle(conn *Conn) (expired bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	parked := 0
	for _, ch := range l.parked {
		if ch.Conn == conn {
			parked++
		}
	}
	expiry := idleExpiry
	if slices.Index(l.conns, conn) > 0 {
		expiry = parkedExpiry
	}
	if parked == conn.open && conn.tied+conn.carried == 0 && time.Since(conn.used) > expiry {
		return true
	}
	for _, ch := range l.takeParked(func(ch *Channel) bool {
		surplus := ch.Conn == conn && parked > keptParked && time.Since(ch.parkedAt) > parkedExpiry
		if surplus {
			parked--
		}
		return surplus
	}) {
		ch.Close()
	}
	return false
}

// Room reports whether a channel could be opened, and leave one free, with no dial.
// The context ends with that connection, so an Open under it does not log in again.
func (l *Link) Room() (context.Context, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.conns) == 0 {
		return nil, false
	}
	return l.conns[0].inUse, l.conns[0].open+1 < l.conns[0].limit
}
