package sshpool

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/dial"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// Remote is an account on a host, as the pool knows it.
type Remote struct {
	Host *hosts.Host

	pool    *Pool
	link    *link.Link
	plain   bool
	probing chan struct{} // held while the first shell is tried
	opening chan struct{} // holds a token for each shell that is logging in

	mu       sync.Mutex // guards the rest
	learned  learned
	sudoing  *sudoAttempt
	surveyed bool
	first    *shell.Resident // until its news is taken
}

// learned is what is known of an account for one lifetime of its Link.
type learned struct {
	lifetime int
	hasShell bool
	noShell  error
	sudo     *sudoAccess
}

// Target is where a job runs: on a host, or in a session there.
type Target struct {
	Remote  *Remote
	Session *Session // nil for a bare host
}

// Dir is the session's directory, or "" for the home.
func (t Target) Dir() string {
	if t.Session == nil {
		return ""
	}
	return t.Session.current().Dir
}

func newRemote(p *Pool, host *hosts.Host) *Remote {
	r := &Remote{
		Host: host, pool: p,
		plain:   slices.ContainsFunc(p.plain, func(glob string) bool { return hosts.Match(glob, host.Name) }),
		probing: make(chan struct{}, 1), opening: make(chan struct{}, maxLoggingIn),
	}
	r.link = link.New(p.ctx, host, r.dial, p.changed)
	return r
}

// dial connects, through the pool's own connection to the jump host if there is one.
func (r *Remote) dial(ctx context.Context, extra bool) (*dial.Client, func(), error) {
	release, stopExpecting := func() {}, func() {}
	var bastion *link.Conn
	via := func(ctx context.Context) (_ *dial.Client, err error) {
		release()
		stopExpecting()
		if bastion, err = r.pool.Remote(r.Host.Jump).link.Conn(ctx); err != nil {
			return nil, err
		}
		release, stopExpecting = bastion.Carry(), bastion.Expect(link.Prompt)
		return bastion.Client, nil
	}
	client, err := r.pool.dialer.Dial(ctx, r.Host, dial.Options{Via: via, Own: extra})
	if err != nil && bastion != nil && bastion.Died() {
		// The pooled connection to the jump host was the trouble.
		client, err = r.pool.dialer.Dial(ctx, r.Host, dial.Options{Via: via, Own: extra})
	}
	stopExpecting()
	if err != nil {
		release()
	}
	return client, release, err
}

// know reads or changes what was learned of the account.
func (r *Remote) know(use func(*learned)) learned {
	lifetime := r.link.Lifetime()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.learned.lifetime != lifetime {
		r.learned = learned{lifetime: lifetime}
	}
	if use != nil {
		use(&r.learned)
	}
	return r.learned
}

// News returns, once, what the host's first login found that the agent should know.
func (r *Remote) News() (news []string) {
	r.mu.Lock()
	first := r.first
	r.first = nil
	r.mu.Unlock()
	if first == nil {
		return nil
	}
	trouble, found := first.Login()
	for _, task := range found {
		if task.State == shell.TaskRunning && r.pool.known(task.Name) == nil && len(news) < 5 {
			news = append(news, fmt.Sprintf("an earlier sshmcp left %s running here: %.60q", taskID(r.Host, task.Name), task.Command))
		}
	}
	if trouble != "" {
		news = append(news, "the account's start-up files hang or exit, so commands run without some of the login's environment")
	}
	return news
}

// greeted is called with each shell that has logged in.
func (r *Remote) greeted(resident *shell.Resident) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.surveyed && resident.Surveys {
		r.surveyed, r.first = true, resident
	}
}

// hold takes a token of a semaphore.
func hold(ctx context.Context, semaphore chan struct{}) (release func(), err error) {
	select {
	case semaphore <- struct{}{}:
		return func() { <-semaphore }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func closed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
