package link

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/dial"
)

const (
	defaultAliveInterval = 30 * time.Second
	// idleExpiry is how long a connection is kept with nothing in use on it.
	idleExpiry = 30 * time.Minute
	// quiet is how long a connection may be silent, while somebody waits on it,
	// before it is asked for a sign of life.
	quiet = time.Second

	// Prompt is the patience for an answer that takes one round trip.
	Prompt = 3 * time.Second
	// Patient is the patience while work goes on, which may load the host.
	Patient = 10 * time.Second
)

// Conn is one pooled connection.
type Conn struct {
	*dial.Client
	link    *Link
	dead    chan struct{}
	inUse   context.Context // ends when the Link forgets it
	forget  context.CancelFunc
	closing atomic.Pointer[Channel] // the last one that we closed

	// The Link's mutex guards these.
	open, limit int // session channels
	tied        int // work that would end with this connection
	carried     int // connections that jump through it
	used        time.Time
	roundTrip   time.Duration
	ping        chan struct{} // closed when the keepalive in flight is answered
}

// Died reports whether the connection has ended. Its channels fail a moment
// before that is seen, so it waits that moment.
func (c *Conn) Died() bool {
	select {
	case <-c.dead:
		return true
	case <-time.After(150 * time.Millisecond):
		return false
	}
}

// DropsChannels reports a fault of Dropbear 2022.83. When any program ends, it closes
// the channels that have none yet. If one then starts, the whole connection may fail.
func (c *Conn) DropsChannels() bool { return bytes.Contains(c.ServerVersion(), []byte("dropbear")) }

// awaitClosing gives a program that is known to be ending a moment, before a channel is opened.
func (c *Conn) awaitClosing() {
	if last := c.closing.Load(); last != nil && c.DropsChannels() {
		select {
		case <-last.closed:
		case <-time.After(500 * time.Millisecond):
			c.closing.CompareAndSwap(last, nil)
		}
	}
}

// Carry keeps a jump host's connection from expiring until release is called.
func (c *Conn) Carry() (release func()) { return c.count(&c.carried) }

// Tie marks work that cannot outlive the connection. Until release is called,
// the connection does not expire, and is given longer to answer.
func (c *Conn) Tie() (release func()) { return c.count(&c.tied) }

func (c *Conn) count(users *int) (release func()) {
	c.link.update(func() { *users++ })
	return sync.OnceFunc(func() { c.link.update(func() { *users--; c.used = time.Now() }) })
}

// Expect says that somebody waits for the host. Until stop is called, a
// connection that is silent for longer than patience, even when asked, is
// closed. So a frozen link is found with no probe before each call.
func (c *Conn) Expect(patience time.Duration) (stop func()) {
	stopped := make(chan struct{})
	timer := time.AfterFunc(quiet, func() {
		tick := time.NewTicker(quiet)
		defer tick.Stop()
		for {
			if time.Since(c.Heard()) >= quiet && !c.answers(patience) {
				return
			}
			select {
			case <-tick.C:
			case <-stopped:
				return
			case <-c.dead:
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		timer.Stop()
		close(stopped)
	})
}

// ExpectAtTimes returns a switch for Expect, which is off at first.
func (c *Conn) ExpectAtTimes(patience time.Duration) (set func(on bool)) {
	var mu sync.Mutex // guards stop
	var stop func()
	return func(on bool) {
		mu.Lock()
		defer mu.Unlock()
		if on && stop == nil {
			stop = c.Expect(patience)
		} else if !on && stop != nil {
			stop()
			stop = nil
		}
	}
}

// answers sends a keepalive, and closes the connection if nothing at all
// arrives in time. Behind a transfer, the answer itself may be late.
func (c *Conn) answers(patience time.Duration) bool {
	c.link.mu.Lock()
	patience = max(patience, 10*c.roundTrip)
	if c.tied > 0 || c.OneTime {
		patience = max(patience, 15*time.Second)
	}
	if c.ping == nil {
		c.ping = make(chan struct{})
		go c.sendPing()
	}
	answered := c.ping
	c.link.mu.Unlock()

	asked := time.Now()
	select {
	case <-answered:
		return c.alive()
	case <-c.dead:
		return false
	case <-time.After(patience):
	}
	if c.Heard().After(asked) {
		return true
	}
	slog.Info("closing a silent connection", "host", c.link.host.Alias, "after", patience)
	c.kill()
	return false
}

func (c *Conn) sendPing() {
	if _, err := c.RoundTrip(); err != nil {
		c.kill()
	}
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	close(c.ping)
	c.ping = nil
}

// RoundTrip times a keepalive.
func (c *Conn) RoundTrip() (time.Duration, error) {
	start := time.Now()
	if err := c.Ping(); err != nil {
		return 0, fmt.Errorf("%s: %w", c.link.host.Alias, ErrLost)
	}
	took := time.Since(start)
	c.timed(took)
	return took, nil
}

func (c *Conn) timed(roundTrip time.Duration) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	if c.roundTrip == 0 || roundTrip < c.roundTrip {
		c.roundTrip = roundTrip
	}
}

// Within reports whether a round trip is known to take less than limit.
func (c *Conn) Within(limit time.Duration) bool {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	return c.roundTrip > 0 && c.roundTrip < limit
}

func (c *Conn) alive() bool {
	select {
	case <-c.dead:
		return false
	default:
		return true
	}
}

// kill closes the connection and waits until the Link has dropped it.
func (c *Conn) kill() {
	_ = c.Close() // Closing is all that is left to do with it.
	<-c.dead
}

func (c *Conn) aliveInterval() time.Duration {
	if interval := c.link.host.AliveInterval; interval > 0 {
		return interval
	}
	return defaultAliveInterval
}

// overslept reports that keepalives were missed, as when this machine slept.
// The monotonic clock may stop during sleep, so it reads the wall clock.
func (c *Conn) overslept() bool {
	return time.Now().Round(0).Sub(c.Heard().Round(0)) > 2*c.aliveInterval()+Patient
}

// keep sends keepalives and retires what is idle, until the connection ends.
func (c *Conn) keep() {
	interval := c.aliveInterval()
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-c.dead:
			return
		case <-tick.C:
		}
		if c.link.retireIdle(c) {
			c.link.hangUp(c)
			return
		}
		if time.Since(c.Heard()) > interval/2 {
			c.answers(interval * time.Duration(max(c.link.host.AliveCountMax, 1)))
		}
	}
}
