package tools

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/ask"
)

// A call that begins within sameTurn of an announcement was made before the model read that.
const sameTurn = 200 * time.Millisecond

var errAsking = errors.New("it waits for the person, and nothing has run. Call again once they have answered")

// concerns reports whether work on a host may be waiting for a question.
func concerns(question ask.Question, remote *sshpool.Remote) bool {
	if remote == nil {
		return false
	}
	for hop := remote.Host; hop != nil; hop = hop.Jump {
		if slices.Contains(question.Waiting, hop.Name) {
			return true
		}
	}
	return false
}

// unlessAsked returns a context that ends when work on the host has to wait for
// a secret in the dashboard or on a notice, so that the model can send the person there. Once
// it has been told, later calls wait for the answer.
func (c *call) unlessAsked(ctx context.Context, remote *sshpool.Remote, sudo bool) (_ context.Context, stop func()) {
	pollsQueued := c.job != nil && c.job.Status().State == sshpool.Queued // Its first call has told the model.
	if remote == nil || pollsQueued || c.pool.Connected(remote.Host) && !sudo {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			questions, changed := c.pool.Person.Open()
			for _, question := range questions {
				blocked := !c.pool.Connected(remote.Host) || sudo && remote.AwaitsSudo()
				if (question.InDashboard || question.Notice) && blocked && concerns(question, remote) &&
					c.began.Before(c.announcements.first(question, questions).Add(sameTurn)) {
					cancel(errAsking)
				}
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	})
	return ctx, func() { cancel(nil); watching.Wait() }
}

// announcements says when the model was first told of each open question.
type announcements struct {
	mu   sync.Mutex           // guards made
	made map[string]time.Time // by the question's ID
}

// first returns when the question was announced, which is now if it never was.
func (a *announcements) first(question ask.Question, open []ask.Question) time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.made, func(id string, _ time.Time) bool {
		return !slices.ContainsFunc(open, func(q ask.Question) bool { return q.ID == id })
	})
	if a.made[question.ID].IsZero() {
		a.made[question.ID] = time.Now()
	}
	return a.made[question.ID]
}

// openQuestions says what the person is being asked about the call's hosts, and where.
func (c *call) openQuestions() (advice []string) {
	questions, _ := c.pool.Person.Open()
	secret := false
	for _, question := range questions {
		if !concerns(question, c.target.Remote) && !slices.ContainsFunc(c.members, func(m member) bool { return concerns(question, m.remote) }) {
			continue
		}
		where := "in the dialog on their screen"
		if question.InDashboard {
			url, err := c.options.Dashboard("")
			if where = "in the dashboard, " + url + " and nowhere else"; err != nil {
				where = fmt.Sprintf("in the dashboard, which cannot start (%v)", err)
			}
		}
		step := fmt.Sprintf("tell the person to answer %.200q for %s %s", question.Prompt, question.Host, where)
		if secret = secret || !question.Notice; question.Notice {
			step = fmt.Sprintf("tell the person that the login to %s waits, and says %q", question.Host, question.Prompt)
		}
		if advice = append(advice, step); len(advice) == 3 {
			break
		}
	}
	if secret {
		advice = append(advice, "never ask them to tell you the secret")
	}
	return advice
}
