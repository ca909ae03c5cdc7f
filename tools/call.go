package tools

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/dial"
	"github.com/sshmcp/sshmcp/sshpool/shell"
	"github.com/sshmcp/sshmcp/tools/audit"
	"github.com/sshmcp/sshmcp/tools/stdio"
)

// call is one call of a tool.
type call struct {
	*Server
	tool      *tool
	request   mcp.CallToolRequest
	arguments arguments
	client    context.Context // ends when the client cancels
	id        string
	began     time.Time
	place     place // among its session's calls

	// What the arguments name. The limits have been applied to all of it.
	target  sshpool.Target // its Remote is nil if the call names no single host
	members []member       // with hosts
	job     *sshpool.Job   // with a task_id that this process knows

	granted    []string // the questions to which the person has said yes
	warnings   []string // for the end of the reply's first line
	recorded   bool     // it has a line in the audit log
	unrecorded bool     // the audit log has failed
}

var errMaxWait = errors.New("the call has waited as long as --max-wait allows")

// handle is the one way from a request to a handler.
func (s *Server) handle(client context.Context, t *tool, request mcp.CallToolRequest) *mcp.CallToolResult {
	c := &call{Server: s, tool: t, request: request, client: client, id: shell.NewName(), began: time.Now()}
	// The last of its time is for making a task of its command.
	ctx, cancel := context.WithTimeoutCause(client, s.options.MaxWait-min(handOver, s.options.MaxWait/10), errMaxWait)
	defer cancel()
	s.calls.RLock()
	defer s.calls.RUnlock()

	var err error
	if c.arguments, err = t.decode(request.Params.Arguments); err != nil {
		c.record(audit.Refused, "bad arguments")
		return c.render(reply{}, err)
	}
	if session := argument[string](c.arguments, "session"); t.queues && session != "" {
		c.place = s.arrivals.join(session)
		defer c.place.leave()
	}
	stdio.Admit(client)
	if err = c.authorize(ctx); err != nil {
		if needsInput(err) {
			c.record(audit.Asked, "")
		} else {
			c.record(audit.Refused, c.outcome(reply{}, err))
		}
		return c.render(reply{}, err)
	}
	if c.members == nil { // A fleet records each member as it starts.
		c.record(audit.Start, "")
	}
	answer, err := c.run(ctx)
	event := audit.End
	if c.members != nil && err != nil { // None has started.
		event = audit.Refused
	}
	c.record(event, c.outcome(answer, err))
	slog.Debug("call", "tool", t.name, "took", time.Since(c.began), "failed", err != nil)
	return c.render(answer, err)
}

// timeLeft is what --max-wait still allows.
func (c *call) timeLeft() time.Duration { return c.options.MaxWait - time.Since(c.began) }

// run calls the handler, and again each time the person trusts a new host key.
// Nothing can have run on a host whose key was refused.
func (c *call) run(ctx context.Context) (reply, error) {
	for trusted := ""; ; {
		if err := c.client.Err(); err != nil {
			return reply{}, err
		}
		patient, stop := c.unlessAsked(ctx, c.target.Remote, argument[bool](c.arguments, "sudo"))
		answer, err := c.tool.run(patient, c, c.arguments.value.Interface())
		stop()
		unknown, ok := errors.AsType[*dial.UnknownHostError](err)
		if !ok || unknown.Fingerprint == trusted || argument[string](c.arguments, "task_id") != "" {
			return answer, err
		}
		if refusal := c.trust(ctx, unknown); refusal != nil {
			return answer, fmt.Errorf("%w (%w)", err, refusal)
		}
		trusted = unknown.Fingerprint
	}
}

// trust files a host key if the person agrees. Calls that meet it meanwhile share the question.
func (c *call) trust(ctx context.Context, unknown *dial.UnknownHostError) error {
	own := false
	_, err, _ := c.trusting.Do(unknown.Question(), func() (any, error) {
		own = true
		if refusal := c.decide(ctx, unknown.Question()); refusal != nil {
			return nil, refusal
		}
		c.recordOn(audit.Trust, unknown.Fingerprint, member{name: unknown.Host.Alias})
		return nil, unknown.Trust()
	})
	// A stateless client answers each call's own question, and the call that asked may have been cancelled.
	if !own && ctx.Err() == nil && (needsInput(err) || errors.Is(err, errNoAnswer)) {
		return c.trust(ctx, unknown)
	}
	return err
}
