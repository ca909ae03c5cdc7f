// Package dial logs in to a host the way ssh would.
//
// [Dialer.Dial] takes the person's live ControlMaster if there is one. Otherwise it dials
// natively, and starts an OpenSSH master of its own only for what Go cannot do. Every route
// ends in the same [Client]. Errors name the hop, the cause and the cure.
package dial

import (
	"context"
	"sync"

	"github.com/sshmcp/sshmcp/sshpool/ask"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// maxHandshakes stays under sshd's default MaxStartups, which drops connections past 10.
const maxHandshakes = 8

// Dialer makes connections. It is safe for concurrent use.
type Dialer struct {
	person     *ask.Person
	configFile string
	keyFiles   fileCache[*keyFile]
	knownHosts fileCache[[]knownLine]
	appending  sync.Mutex // guards the ends of the known_hosts files
	gates      sync.Map   // an address or a gateway to a channel of maxHandshakes places
	beyondGo   sync.Map   // a host's key to why it needed OpenSSH, so that its server sees one failed handshake at most
	approved   sync.Map   // each approval that is not in a known_hosts file
	worked     sync.Map   // the topic of each password whose last login succeeded
}

// Options are the pool's part in one dial.
type Options struct {
	// Via returns the shared connection to the host's Jump, which stays the pool's to close.
	// If it is nil, the Client gets a connection of its own.
	Via func(ctx context.Context) (*Client, error)
	// Own passes over the person's ControlMaster.
	Own bool
}

// New returns a Dialer that asks person for secrets. OpenSSH gets configFile as -F unless it is "".
func New(person *ask.Person, configFile string) *Dialer {
	return &Dialer{person: person, configFile: configFile}
}

// Dial connects to h and logs in. It applies the connect timeout, which stands still while the
// person is being asked. Cancelling ctx aborts the dial, but not the Client that it returned.
func (d *Dialer) Dial(ctx context.Context, h *hosts.Host, opt Options) (*Client, error) {
	if h.ControlPath != "" && !opt.Own {
		if c := joinLiveMaster(ctx, h); c != nil {
			return c, nil
		}
	}
	reason := h.NeedsOpenSSH
	if learned, ok := d.beyondGo.Load(h.Key()); ok {
		reason = learned.(string)
	}
	if reason == "" {
		c, err := d.dialNatively(ctx, h, opt)
		beyond, ok := err.(beyondGoError) //nolint:errorlint // a jump host's own is not meant
		if !ok {
			return c, err
		}
		reason = string(beyond)
	}
	a, err := d.begin(ctx, h)
	if err != nil {
		return nil, err
	}
	defer a.end()
	c, err := a.startMaster(reason)
	if a.judgePasswords(err); err == nil {
		d.beyondGo.Store(h.Key(), reason)
	}
	return c, err
}

func (d *Dialer) dialNatively(ctx context.Context, h *hosts.Host, opt Options) (c *Client, err error) {
	var jump *Client
	if h.Jump != nil {
		if opt.Via != nil {
			jump, err = opt.Via(ctx)
		} else if jump, err = d.Dial(ctx, h.Jump, opt); err == nil {
			defer func() {
				if c == nil {
					_ = jump.Close()
				} else {
					c.wire.onClose(func() { _ = jump.Close() })
				}
			}()
		}
		if err != nil {
			return nil, &JumpError{Host: h, Err: err}
		}
	}
	a, err := d.begin(ctx, h)
	if err != nil {
		return nil, err
	}
	defer a.end()
	if c, err = a.handshake(jump); err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if a.judgePasswords(err); err == nil && a.crowded {
		a.linger(c)
	}
	return c, err
}

// enter waits for a place at the named gate. The function that gives it up can be called twice.
func (d *Dialer) enter(ctx context.Context, name string) (leave func(), crowded bool, err error) {
	value, _ := d.gates.LoadOrStore(name, make(chan struct{}, maxHandshakes))
	gate := value.(chan struct{})
	select {
	case gate <- struct{}{}:
		return sync.OnceFunc(func() { <-gate }), len(gate) > maxHandshakes/2, nil
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
}
