package dial

import (
	"context"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/ask"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// attempt is one try at one hop, by one route.
type attempt struct {
	*Dialer
	host         *hosts.Host
	ctx          context.Context // also ends when the time is up
	cancel       context.CancelCauseFunc
	leaveAddress func()
	leaveGateway func()
	crowded      bool // many handshakes with this address are under way

	mu        sync.Mutex // guards what follows
	timer     *time.Timer
	limit     time.Duration
	pauses    int
	oneTime   bool
	withdraw  func()         // the notice, if there is one
	passwords []ask.Question // the remembered answers that were used
}

// timeoutError is why an attempt ended that ran out of time.
type timeoutError time.Duration

func (t timeoutError) Error() string { return "no answer in " + time.Duration(t).String() }

// begin waits until a handshake with h may start, and starts the clock.
func (d *Dialer) begin(ctx context.Context, h *hosts.Host) (a *attempt, err error) {
	gateway := h.ProxyTemplate
	if h.Jump != nil {
		gateway = h.Jump.Address()
	}
	a = &attempt{Dialer: d, host: h, limit: h.ConnectTimeout, leaveGateway: func() {}}
	if a.leaveAddress, a.crowded, err = d.enter(ctx, h.Address()+" via "+gateway); err != nil {
		return nil, err
	}
	if gateway != "" {
		if a.leaveGateway, _, err = d.enter(ctx, gateway); err != nil {
			a.leaveAddress()
			return nil, err
		}
	}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.timer = time.AfterFunc(a.limit, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.cancel(timeoutError(a.limit))
	})
	return a, nil
}

func (a *attempt) end() {
	a.notify("")
	a.timer.Stop()
	a.cancel(nil)
	a.leaveGateway()
	a.leaveAddress()
}

// linger keeps the place at the address until c answers a ping. sshd counts a connection as
// starting for a moment after its login, and in a burst those moments add up past MaxStartups.
func (a *attempt) linger(c *Client) {
	leave := a.leaveAddress
	a.leaveAddress = func() {}
	limit := time.AfterFunc(2*time.Second, leave)
	go func() {
		_ = c.Ping() // returns when c closes, at the latest
		limit.Stop()
		leave()
	}()
}

// allowLogin restarts the clock for the login, to which ssh does not apply a short ConnectTimeout.
func (a *attempt) allowLogin() { a.allow(hosts.DefaultTimeout) }

func (a *attempt) allow(least time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.limit = max(a.limit, least); a.pauses == 0 {
		a.timer.Reset(a.limit)
	}
}

// pause stops the clock while the person has to act, and lets other hosts use the gateway.
func (a *attempt) pause() (resume func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pauses++
	a.timer.Stop()
	a.leaveGateway()
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.pauses--; a.pauses == 0 && a.ctx.Err() == nil {
			a.timer.Reset(a.limit)
		}
	}
}

// notify tells the person what the login says, if it then stalls, and gives them time to act.
// It replaces the notice before, and "" only withdraws that.
func (a *attempt) notify(text string) {
	var withdraw func()
	if text != "" {
		withdraw = a.person.Notify(a.host.Name, text, func() {
			a.markOneTime()
			a.allow(ask.Patience)
			a.leaveGateway()
		})
	}
	a.mu.Lock()
	a.withdraw, withdraw = withdraw, a.withdraw
	a.mu.Unlock()
	if withdraw != nil {
		withdraw()
	}
}

func (a *attempt) markOneTime() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.oneTime = true
}

func (a *attempt) wasOneTime() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.oneTime
}
