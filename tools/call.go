package tools

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/dial"
	"github.com/sshmcp/sshmcp/sshpool/shell"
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

	// What the arguments name. The limits have been applied to all of it.
	target  sshpool.Target // its Remote is nil if the call names no single host
	members []member       // with hosts
	job     *sshpool.Job   // with a task_id that this process knows

	awaitPlace, leavePlace func() // in a session's order

	granted    []string // the questions to which the person has said yes
	warnings   []string // for the end of the reply
	unrecorded bool     // the audit log has failed
}

// reply is what a handler returns.
type reply struct {
	text    string
	isError bool
	// outcome is for the audit log, and so holds no output.
	outcome string
	// pending is set if the work waits for something, perhaps for the person.
	pending bool

	image     []byte
	imageType string
}

func say(format string, values ...any) (reply, error) {
	return reply{text: fmt.Sprintf(format, values...)}, nil
}

var errMaxWait = errors.New("the call has waited as long as --max-wait allows")

// handle is the one way from a request to a handler.
func (s *Server) handle(client context.Context, t *tool, request mcp.CallToolRequest) *mcp.CallToolResult {
	c := &call{Server: s, tool: t, request: request, client: client, id: shell.NewName(), began: time.Now(), awaitPlace: func() {}, leavePlace: func() {}}
	ctx, cancel := context.WithTimeoutCause(client, s.options.MaxWait, errMaxWait)
	defer cancel()

	var answer reply
	var err error
	if c.arguments, err = t.decode(request.Params.Arguments); err != nil {
		return c.render(answer, err)
	}
	if session := argument[string](c.arguments, "session"); t.queues && session != "" {
		c.takePlace(session)
		defer c.leavePlace()
	}
	stdio.Admit(client)
	if err = c.authorize(ctx); err != nil {
		c.record("refused", reply{}, err)
		return c.render(answer, err)
	}
	c.record("start", answer, nil)
	answer, err = c.run(ctx)
	c.record("end", answer, err)
	slog.Debug("call", "tool", t.name, "took", time.Since(c.began), "failed", err != nil)
	return c.render(answer, err)
}

// takePlace keeps a session's calls in their order of arrival while they are
// authorized, which can mean waiting for the person.
func (c *call) takePlace(session string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ahead, mine := c.places[session], make(chan struct{})
	c.places[session] = mine
	c.awaitPlace = func() {
		if ahead != nil {
			<-ahead
		}
	}
	c.leavePlace = sync.OnceFunc(func() {
		c.awaitPlace()
		close(mine)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.places[session] == mine {
			delete(c.places, session)
		}
	})
}

// run calls the handler, and again each time the person trusts a new host key.
// Nothing can have run on a host whose key was refused.
func (c *call) run(ctx context.Context) (reply, error) {
	for trusted := ""; ; {
		if err := c.client.Err(); err != nil {
			return reply{}, err
		}
		patient, stop := c.unlessAsked(ctx, c.target.Remote)
		answer, err := c.tool.run(patient, c, c.arguments.value.Interface())
		stop()
		var unknown *dial.UnknownHostError
		if !errors.As(err, &unknown) || unknown.Fingerprint == trusted || argument[string](c.arguments, "task_id") != "" {
			return answer, err
		}
		if refusal := c.decide(ctx, TrustQuestion(unknown)); errors.As(refusal, new(*inputNeededError)) {
			return answer, refusal
		} else if refusal != nil {
			return answer, fmt.Errorf("%w (%w)", err, refusal)
		}
		if err := unknown.Trust(); err != nil {
			return answer, err
		}
		trusted = unknown.Fingerprint
	}
}

// render turns a handler's outcome into the result.
func (c *call) render(answer reply, err error) *mcp.CallToolResult {
	if needed := new(*inputNeededError); errors.As(err, needed) {
		return (*needed).result
	}
	if err != nil {
		answer = reply{text: sentence(err.Error()), isError: true, pending: true}
	}
	if answer.pending {
		c.warnings = append(c.warnings, c.openQuestions()...)
	}
	if c.target.Remote != nil {
		c.warnings = append(c.warnings, c.target.Remote.News()...)
	}
	if len(c.warnings) > 0 {
		// On the first line, where no output can forge it.
		first, rest, _ := strings.Cut(answer.text, "\n")
		answer.text = first + " [" + strings.Join(c.warnings, "; ") + "]\n" + rest
	}
	result := mcp.NewToolResultText(answer.text)
	if result.IsError = answer.isError; answer.image != nil {
		result.Content = append(result.Content, mcp.NewImageContent(base64.StdEncoding.EncodeToString(answer.image), answer.imageType))
	}
	return result
}

func sentence(text string) string {
	if strings.Contains(text, "\n") || strings.HasSuffix(text, ".") {
		return text
	}
	return text + "."
}
