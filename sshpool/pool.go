// Package sshpool runs jobs on hosts, over pooled connections.
//
// A Pool has one Remote for each set of resolved settings. Everything that is
// started on a Remote is a Job: a command, a terminal program, a transfer. A
// task is a Job that outlived its call. A command that becomes a task is also
// recorded on its host, so it outlives the connection and this process, and
// Pool.Task finds it again by its ID.
package sshpool

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/ask"
	"github.com/sshmcp/sshmcp/sshpool/dial"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/output"
)

// Errors that callers tell apart.
var (
	ErrLost     = link.ErrLost
	ErrRefused  = link.ErrRefused
	ErrNoShell  = errors.New("the host runs no POSIX shell for this account")
	errShutdown = errors.New("sshmcp is shutting down")
)

// Options configures a Pool.
type Options struct {
	ConfigFile string // as ssh -F
	Person     *ask.Person
	PlainHosts []string // globs of hosts on which each command is sent as it is
	StateDir   string   // where a note for the next process can be left
}

// Pool owns the connections, the sessions and the jobs.
type Pool struct {
	Config *hosts.Config
	Person *ask.Person

	ctx       context.Context
	stop      context.CancelCauseFunc
	dialer    *dial.Dialer
	plain     []string
	unsettled string // a directory
	budget    output.Budget
	observe   func(Event)
	running   sync.WaitGroup // the jobs' goroutines

	mu       sync.Mutex // guards the rest
	closing  bool
	remotes  map[string]*Remote
	sessions map[string]*Session
	forwards []*Forward
	jobs     map[string]*Job // by name: the unfinished ones, and tasks
	launched int
	finished []*Job // tasks that have ended, oldest first
	trimmed  int    // how many of those have had their logs trimmed
}

// New returns a Pool. It reads no file and opens no connection.
func New(options Options) *Pool {
	p := &Pool{
		Config: hosts.NewConfig(options.ConfigFile), Person: options.Person,
		dialer: dial.New(options.Person, options.ConfigFile), plain: options.PlainHosts, observe: func(Event) {},
		unsettled: filepath.Join(options.StateDir, "unsettled"),
		remotes:   map[string]*Remote{}, sessions: map[string]*Session{}, jobs: map[string]*Job{},
	}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	p.budget.Reclaim = p.reclaim
	return p
}

// EventKind says what an Event is about.
type EventKind int

// The kinds of Event.
const (
	Started EventKind = iota
	Output
	Ended
	Changed // a list or a state; Job may be nil
)

// Event is something that a viewer may want to show.
type Event struct {
	Kind   EventKind
	Job    *Job
	Stderr bool
	Data   []byte // valid only during the call
}

// Observe sets the function that is told of every Event, before the Pool is
// used. It must not block, and may call only a Job's getters.
func (p *Pool) Observe(observe func(Event)) { p.observe = observe }

func (p *Pool) changed() { p.observe(Event{Kind: Changed}) }

// Remote returns the pool's entry for a host.
func (p *Pool) Remote(host *hosts.Host) *Remote {
	p.mu.Lock()
	defer p.mu.Unlock()
	remote := p.remotes[host.Key()]
	if remote == nil {
		remote = newRemote(p, host)
		p.remotes[host.Key()] = remote
	}
	return remote
}

// Connected reports whether a connection to the host is open.
func (p *Pool) Connected(host *hosts.Host) bool {
	p.mu.Lock()
	remote := p.remotes[host.Key()]
	p.mu.Unlock()
	return remote != nil && remote.link.Connected()
}

// Disconnect closes the connections to a host under any of its settings, and
// reports whether there was one. Running commands go on as tasks, also on the hosts behind it.
func (p *Pool) Disconnect(ctx context.Context, host *hosts.Host) (was bool) {
	same := func(other *hosts.Host) bool { return other.Key() == host.Key() || other.Alias == host.Alias }
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	p.detachAll(ctx, func(job *Job) bool {
		hop := job.Host
		for hop != nil && !same(hop) {
			hop = hop.Jump
		}
		return hop != nil
	})
	for _, remote := range p.allRemotes() {
		if same(remote.Host) && remote.link.Connected() {
			remote.link.Disconnect()
			was = true
		}
	}
	return was
}

// CredentialFiles returns the keys and known_hosts files of every host that a call has named.
func (p *Pool) CredentialFiles() (paths []string) {
	for _, remote := range p.allRemotes() {
		paths = append(append(paths, remote.Host.IdentityFiles...), remote.Host.UserKnownHosts...)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (p *Pool) allRemotes() []*Remote {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.remotes))
}

func (p *Pool) detachAll(ctx context.Context, want func(*Job) bool) {
	var detaching sync.WaitGroup
	for _, job := range p.Jobs() {
		if state := job.Status().State; want(job) && (state == Running || state == Queued && job.Sent()) {
			detaching.Go(func() { job.Detach(ctx) })
		}
	}
	detaching.Wait()
}

// Close makes tasks of the running commands and closes every connection. It
// hurries, since some clients kill their servers after half a second: a command
// that is not a task by then becomes one when its connection closes.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closing = true
	p.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), 150*time.Millisecond)
	defer cancel()
	var stopping sync.WaitGroup
	for _, job := range p.Jobs() {
		if job.Kind == Transfer {
			// It cannot go on, and may have temporary files to remove.
			stopping.Go(func() { _ = job.Cancel(ctx, false) })
		}
	}
	p.detachAll(ctx, func(*Job) bool { return true })
	stopping.Wait()
	p.stop(errShutdown)
	for _, remote := range p.allRemotes() {
		remote.link.Wait()
	}
	p.running.Wait()
}
