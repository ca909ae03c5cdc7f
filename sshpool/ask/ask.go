// Package ask gets secrets and decisions from the person, past the model.
//
// A secret comes from an askpass program, else from the dashboard. A decision never comes from
// the dashboard, whose URL the model knows. Answers are held in memory only.
package ask

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Patience is how long a question stays open.
const Patience = 5 * time.Minute

// The ways in which a question goes without an answer.
var (
	ErrDeclined   = errors.New("the person declined to answer")
	ErrUnanswered = fmt.Errorf("the person gave no answer in %v", Patience)
	ErrNoAskpass  = errors.New("there is no askpass program to ask the person with; set --askpass or SSH_ASKPASS")
	ErrNoQuestion = errors.New("that question is no longer open")
)

// Question is a request for a secret.
type Question struct {
	ID     string // set by Person
	Host   string // the name of the hop that asks
	Server string // its address, where one name may stand for several
	Prompt string
	Echo   bool // the answer may be shown as it is typed
	// AnyHost says that all hosts share the answer, as with a key's passphrase.
	// Host is then only the first that asked.
	AnyHost     bool
	Waiting     []string // set by Person: the hosts that have asked
	InDashboard bool     // set by Person: it waits for Answer or Decline
	Notice      bool     // set by Person: see Notify
}

// Topic is equal for questions that have the same answer.
type Topic struct{ host, server, prompt string }

// Topic returns what q is about.
func (q Question) Topic() Topic {
	if q.AnyHost {
		return Topic{prompt: q.Prompt}
	}
	return Topic{q.Host, q.Server, q.Prompt}
}

// Person is the one who runs sshmcp. It is safe for concurrent use.
type Person struct {
	// secret and confirm are nil when only the dashboard can be used.
	secret  func(context.Context, Question) (string, error)
	confirm func(context.Context, string) (bool, error)

	mu      sync.Mutex // guards what follows, and the fields of each pending
	open    []*pending
	kept    map[Topic]string
	changed chan struct{}
}

type pending struct {
	Question
	waiters int
	keep    bool
	stop    func()        // ends the askpass program, and waits for that
	done    chan struct{} // closed once answer and err are set
	answer  string
	err     error
}

// New returns a Person who is asked through the program askpass or, if that is "", the dashboard.
func New(askpass string) *Person {
	p := &Person{kept: map[Topic]string{}, changed: make(chan struct{})}
	if askpass != "" {
		p.secret, p.confirm = program(askpass).secret, program(askpass).confirm
	}
	return p
}

// Secret asks q and keeps nothing. Concurrent callers with the same Topic share one question.
func (p *Person) Secret(ctx context.Context, q Question) (string, error) { return p.ask(ctx, q, false) }

// Remembered is Secret, but keeps the answer for later calls until Forget.
func (p *Person) Remembered(ctx context.Context, q Question) (string, error) {
	return p.ask(ctx, q, true)
}

// Forget drops the remembered answer to q.
func (p *Person) Forget(q Question) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.kept, q.Topic())
}

func (p *Person) ask(ctx context.Context, q Question, keep bool) (string, error) {
	p.mu.Lock()
	if answer, ok := p.kept[q.Topic()]; ok && keep {
		p.mu.Unlock()
		return answer, nil
	}
	w := p.join(q)
	w.keep = w.keep || keep
	p.mu.Unlock()
	defer p.leave(w)
	select {
	case <-w.done:
		return w.answer, w.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// join returns the open question on q's topic, and opens one if need be. The caller holds mu.
// singleflight can neither list its calls nor withdraw one when its last waiter goes.
func (p *Person) join(q Question) *pending {
	for _, w := range p.open {
		if w.Topic() == q.Topic() && !w.Notice {
			w.waiters++
			w.Waiting = append(slices.Clip(w.Waiting), q.Host)
			p.announce()
			return w
		}
	}
	q.ID, q.InDashboard, q.Waiting = rand.Text(), p.secret == nil, []string{q.Host}
	ctx, cancel := context.WithTimeoutCause(context.Background(), Patience, ErrUnanswered)
	var asking sync.WaitGroup
	w := &pending{Question: q, waiters: 1, done: make(chan struct{}), stop: func() { cancel(); asking.Wait() }}
	p.open = append(p.open, w)
	p.announce()
	asking.Go(func() {
		var answer string
		var err error
		if q.InDashboard {
			<-ctx.Done()
			err = context.Cause(ctx)
		} else {
			answer, err = p.secret(ctx, q)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.settle(w, answer, err)
	})
	return w
}

// leave withdraws the question when its last waiter goes.
func (p *Person) leave(w *pending) {
	p.mu.Lock()
	w.waiters--
	last := w.waiters == 0
	if last {
		p.settle(w, "", context.Canceled)
	}
	p.mu.Unlock()
	if last {
		w.stop()
	}
}

// settle closes w, unless it is closed already. The caller holds mu.
func (p *Person) settle(w *pending, answer string, err error) {
	i := slices.Index(p.open, w)
	if i < 0 {
		return
	}
	p.open = slices.Delete(p.open, i, i+1)
	if w.answer, w.err = answer, err; err == nil && w.keep {
		p.kept[w.Topic()] = answer
	}
	close(w.done)
	p.announce()
}

func (p *Person) announce() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// Open returns the unanswered questions, oldest first, and a channel that closes at the next change.
func (p *Person) Open() (qs []Question, changed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.open {
		qs = append(qs, w.Question)
	}
	return qs, p.changed
}

// Answer gives the secret for a question that waits for the dashboard.
func (p *Person) Answer(id, secret string) error { return p.reply(id, secret, nil) }

// Decline refuses a question that waits for the dashboard.
func (p *Person) Decline(id string) { _ = p.reply(id, "", ErrDeclined) }

func (p *Person) reply(id, answer string, err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.open {
		if w.ID == id && w.InDashboard {
			p.settle(w, answer, err)
			return nil
		}
	}
	return ErrNoQuestion
}

// Confirm asks for a decision. Without an askpass program or a terminal it returns ErrNoAskpass.
func (p *Person) Confirm(ctx context.Context, prompt string) (bool, error) {
	if p.confirm == nil {
		return false, ErrNoAskpass
	}
	ctx, cancel := context.WithTimeoutCause(ctx, Patience, ErrUnanswered)
	defer cancel()
	return p.confirm(ctx, prompt)
}
