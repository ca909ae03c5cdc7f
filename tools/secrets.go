package tools

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/ask"
)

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
// a secret in the dashboard, so that the model can send the person there. Once
// it has been told, later calls wait for the answer.
func (c *call) unlessAsked(ctx context.Context, remote *sshpool.Remote) (context.Context, func()) {
	if remote == nil || c.job != nil && c.job.Status().State == sshpool.Queued || c.pool.Connected(remote.Host) && !argument[bool](c.arguments, "sudo") {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for {
			questions, changed := c.pool.Person.Open()
			for _, question := range questions {
				blocked := !c.pool.Connected(remote.Host) || argument[bool](c.arguments, "sudo") && remote.AwaitsSudo()
				if question.InDashboard && blocked && concerns(question, remote) && c.announce(question, questions) {
					cancel(errAsking)
				}
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// announce reports whether the question is news to the model that made this call.
func (c *call) announce(question ask.Question, open []ask.Question) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.announced, func(id string, _ time.Time) bool {
		return !slices.ContainsFunc(open, func(q ask.Question) bool { return q.ID == id })
	})
	if c.announced[question.ID].IsZero() {
		c.announced[question.ID] = time.Now()
	}
	return c.began.Before(c.announced[question.ID].Add(200 * time.Millisecond))
}

// openQuestions says what the person is being asked about the call's hosts, and where.
func (c *call) openQuestions() (advice []string) {
	questions, _ := c.pool.Person.Open()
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
		if advice = append(advice, fmt.Sprintf("tell the person to answer %.200q for %s %s", question.Prompt, question.Host, where)); len(advice) == 3 {
			break
		}
	}
	if advice != nil {
		advice = append(advice, "never ask them to tell you the secret")
	}
	return advice
}
