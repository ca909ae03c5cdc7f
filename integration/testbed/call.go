package testbed

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// Call calls a tool and waits for its reply.
func (c *Client) Call(tool string, args Args) Reply {
	c.t.Helper()
	return c.start(tool, args, false).Wait()
}

// Exec calls ssh_exec. Unless more names a host, hosts or a session, the
// command runs on the first host of the config.
func (c *Client) Exec(command string, more ...Args) Reply {
	c.t.Helper()
	return c.Call("ssh_exec", c.execArgs(command, more))
}

// StartExec is Exec without the wait.
func (c *Client) StartExec(command string, more ...Args) *Pending {
	return c.Start("ssh_exec", c.execArgs(command, more))
}

func (c *Client) execArgs(command string, more []Args) Args {
	args := Args{"command": command}
	for _, m := range more {
		maps.Copy(args, m)
	}
	if args["host"] == nil && args["hosts"] == nil && args["session"] == nil && len(c.config.Hosts) > 0 {
		args["host"] = c.config.Hosts[0].Alias
	}
	return args
}

// Start calls a tool, asking for progress, and does not wait. Over stdio, calls
// arrive in the order of their Start.
func (c *Client) Start(tool string, args Args) *Pending { return c.start(tool, args, true) }

// Progress is one progress notification.
type Progress struct {
	Progress, Total float64
	Message         string
}

// A Pending is a call under way.
type Pending struct {
	c     *Client
	done  chan struct{}
	reply Reply
	err   error

	mu       sync.Mutex // guards request and progress
	request  *request
	progress []Progress
}

func (c *Client) start(tool string, args Args, wantProgress bool) *Pending {
	p := &Pending{c: c, done: make(chan struct{})}
	var notify func(Progress)
	if wantProgress {
		notify = func(progress Progress) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.progress = append(p.progress, progress)
		}
	}
	params := Args{"name": tool, "arguments": args}
	r := c.request("tools/call", params, notify)
	began := r.sent
	p.request = r
	c.wg.Go(func() {
		defer close(p.done)
		for {
			o := c.await(r)
			p.reply, p.err = parseReply(o)
			p.reply.t, p.reply.call, p.reply.Took = c.t, params, o.at.Sub(began)
			if p.err != nil || !c.answerInputs(o.result, params) {
				return
			}
			r = c.request("tools/call", params, notify)
			p.mu.Lock()
			p.request = r
			p.mu.Unlock()
		}
	})
	return p
}

// Wait returns the reply, and fails the test if there is none.
func (p *Pending) Wait() Reply {
	p.c.t.Helper()
	reply, err := p.Result()
	if err != nil {
		p.c.t.Fatalf("%s: %v", reply.describeCall(), err)
	}
	return reply
}

// Result is Wait for any goroutine, and for calls that may get no reply.
func (p *Pending) Result() (Reply, error) {
	<-p.done
	return p.reply, p.err
}

// Done reports whether Result would return at once. Over stdio, that stays
// false after Cancel unless the server replies all the same.
func (p *Pending) Done() bool { return closed(p.done) }

// Progress returns the notifications so far.
func (p *Pending) Progress() []Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.progress)
}

// Cancel cancels the call as its protocol revision and transport prescribe.
func (p *Pending) Cancel() {
	p.mu.Lock()
	r := p.request
	p.mu.Unlock()
	if p.c.config.HTTP && p.c.modern {
		r.hangUp()
	} else {
		p.c.Notify("notifications/cancelled", Args{"requestId": r.id})
	}
}

// A Question is an elicitation.
type Question struct {
	Message string
	Schema  struct {
		Properties map[string]struct{ Type string }
	} `json:"requestedSchema"`
}

// An Answer answers a Question. The zero Answer is silence.
type Answer struct {
	Action  string `json:"action"` // "accept", "decline" or "cancel"
	Content Args   `json:"content,omitempty"`
}

// Accept accepts a question and ticks each of its boxes.
func Accept(q Question) Answer {
	content := Args{}
	for name := range q.Schema.Properties {
		content[name] = true
	}
	return Answer{Action: "accept", Content: content}
}

// Decline declines a question.
func Decline(Question) Answer { return Answer{Action: "decline"} }

func (c *Client) elicit(m message) (Answer, error) {
	if m.Method != "elicitation/create" || c.config.Elicit == nil {
		c.t.Errorf("the server sent %s, which the client did not offer", m.Method)
		return Answer{}, errors.New("method not found")
	}
	var q Question
	if err := json.Unmarshal(m.Params, &q); err != nil {
		return Answer{}, fmt.Errorf("elicitation: %w", err)
	}
	return c.config.Elicit(q), nil
}

// answerInputs adds to params the answers that an input_required result asks
// for, and reports whether the call is to be sent again.
func (c *Client) answerInputs(result json.RawMessage, params Args) bool {
	var asked struct {
		ResultType, RequestState string
		InputRequests            map[string]message
	}
	if !c.modern || json.Unmarshal(result, &asked) != nil || asked.ResultType != "input_required" {
		return false
	}
	answers := Args{}
	for name, m := range asked.InputRequests {
		answer, err := c.elicit(m)
		if err != nil || answer.Action == "" {
			return false
		}
		answers[name] = answer
	}
	params["inputResponses"], params["requestState"] = answers, asked.RequestState
	return true
}
