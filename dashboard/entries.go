package dashboard

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/dashboard/history"
	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

const (
	sessionEntry = "session"
	hostEntry    = "host"

	// maxEntries is where the least recently used entry is dropped.
	maxEntries = 2000
)

type key struct{ kind, name string }

func (k key) String() string { return k.kind + "/" + k.name }

func keyOf(job *sshpool.Job) key {
	if job.Session != "" {
		return key{sessionEntry, job.Session}
	}
	return key{hostEntry, job.Host.Alias}
}

// An entry is a line of the sidebar, with the history behind it.
type entry struct {
	key   key
	host  *hosts.Host
	feed  *history.Feed
	alive context.Context // ends when the entry is removed
	end   context.CancelFunc
	used  time.Time
	ended int // a count of jobs
}

// entries turns the pool's events into history.
type entries struct {
	history *history.History

	mu     sync.Mutex // guards the fields below, and the host, used and ended of each entry
	byKey  map[key]*entry
	labels map[*sshpool.Job]*history.Label // of the jobs that have not ended
	change chan struct{}                   // made for viewers who wait, closed by the next change
}

func newEntries() *entries {
	return &entries{history: history.New(), byKey: map[key]*entry{}, labels: map[*sshpool.Job]*history.Label{}}
}

func (es *entries) observe(event sshpool.Event) {
	switch job := event.Job; event.Kind {
	case sshpool.Started:
		if !job.Status().Final() {
			es.add(job, history.Record{})
		}
	case sshpool.Output:
		stream := history.Stdout
		if event.Stderr {
			stream = history.Stderr
		}
		es.add(job, history.Record{Type: stream, Data: event.Data})
		return
	case sshpool.Ended:
		status := job.Status()
		end := history.Record{Type: history.End, Data: line(outcome(status))}
		if !status.Started.IsZero() {
			end.Took = status.Ended.Sub(status.Started)
		}
		es.add(job, end)
	case sshpool.Changed:
	}
	es.notify()
}

// add puts a job's title before its first record, whichever event comes first.
func (es *entries) add(job *sshpool.Job, record history.Record) {
	e := es.open(keyOf(job), job.Host)
	es.mu.Lock()
	defer es.mu.Unlock()
	if record.Job = es.labels[job]; record.Job == nil {
		record.Job = &history.Label{ID: job.ID, Kind: job.Kind.String(), Title: brief(job.Title), Started: time.Now()}
		es.labels[job] = record.Job
		e.feed.Add(history.Record{Job: record.Job, Type: history.Start, Data: line(job.Title)})
	}
	if record.Type == history.End {
		delete(es.labels, job)
		e.ended++
	}
	e.feed.Add(record)
}

// open returns an entry, making it if need be.
func (es *entries) open(k key, host *hosts.Host) *entry {
	es.mu.Lock()
	defer es.mu.Unlock()
	e := es.byKey[k]
	if e == nil {
		if len(es.byKey) == maxEntries {
			es.drop(slices.MinFunc(slices.Collect(maps.Values(es.byKey)), func(a, b *entry) int { return a.used.Compare(b.used) }))
		}
		e = &entry{key: k, feed: es.history.NewFeed()}
		e.alive, e.end = context.WithCancel(context.Background())
		es.byKey[k] = e
	}
	e.host, e.used = host, time.Now()
	return e
}

func (es *entries) find(k key) *entry {
	es.mu.Lock()
	defer es.mu.Unlock()
	return es.byKey[k]
}

// hosts returns the hosts that ran jobs without a session, by name.
func (es *entries) hosts() map[string]*hosts.Host {
	es.mu.Lock()
	defer es.mu.Unlock()
	found := map[string]*hosts.Host{}
	for k, e := range es.byKey {
		if k.kind == hostEntry {
			found[k.name] = e.host
		}
	}
	return found
}

// activity returns how many jobs have ended in each entry, by key.
func (es *entries) activity() map[string]int {
	es.mu.Lock()
	defer es.mu.Unlock()
	counts := make(map[string]int, len(es.byKey))
	for k, e := range es.byKey {
		counts[k.String()] = e.ended
	}
	return counts
}

func (es *entries) remove(k key) {
	es.mu.Lock()
	defer es.mu.Unlock()
	if e := es.byKey[k]; e != nil {
		es.drop(e)
	}
}

func (es *entries) drop(e *entry) {
	delete(es.byKey, e.key)
	e.feed.Close()
	e.end()
}

// changed returns a channel that is closed when a list or a state next changes.
func (es *entries) changed() <-chan struct{} {
	es.mu.Lock()
	defer es.mu.Unlock()
	if es.change == nil {
		es.change = make(chan struct{})
	}
	return es.change
}

func (es *entries) notify() {
	es.mu.Lock()
	defer es.mu.Unlock()
	if es.change != nil {
		close(es.change)
		es.change = nil
	}
}
