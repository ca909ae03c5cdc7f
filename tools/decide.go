package tools

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/sshmcp/sshmcp/sshpool/ask"
	"github.com/sshmcp/sshmcp/tools/policy"
)

const (
	decisionLife = 10 * time.Minute
	// answerKey names the one box of the form.
	answerKey = "approve"

	errDeclined  = policy.RefusalError("the person did not agree")
	errNoAnswer  = policy.RefusalError("the person did not answer")
	errNoWay     = policy.RefusalError("the person cannot be asked, as this client has no elicitation and --askpass is not set")
	errForgotten = policy.RefusalError("the answer belongs to no open question about this very call")
)

// decision is a question that a stateless client has yet to answer. The client
// holds only a random key to it, so it can be neither forged nor used twice.
type decision struct {
	call    [sha256.Size]byte
	granted []string // the call's earlier questions, and last this one
	at      time.Time
}

type decisions struct {
	mu   sync.Mutex          // guards open
	open map[string]decision // by request state
}

// put returns the request state with which the client brings its answer.
func (d *decisions) put(asked decision) (state string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.open, func(_ string, old decision) bool { return time.Since(old.at) > decisionLife })
	state = rand.Text()
	d.open[state] = asked
	return state
}

// take finds a decision once.
func (d *decisions) take(state string) (asked decision, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	asked, found = d.open[state]
	delete(d.open, state)
	return asked, found && time.Since(asked.at) <= decisionLife
}

// inputNeededError ends a call with a question. The client calls again with the answer.
type inputNeededError struct{ result *mcp.CallToolResult }

func (*inputNeededError) Error() string { return "the person is being asked" }

func needsInput(err error) bool { return errors.As(err, new(*inputNeededError)) }

// decide returns nil only if the person says yes. No argument and no dashboard can.
func (c *call) decide(ctx context.Context, question string) error {
	form := mcp.ElicitationParams{Message: question, RequestedSchema: map[string]any{
		"type": "object", "required": []string{answerKey},
		"properties": map[string]any{answerKey: map[string]any{"type": "boolean", "title": "Yes, go ahead", "default": false}},
	}}
	if info := server.RequestProtocolInfoFromContext(ctx); info != nil && info.Modern {
		if offersForms(*info.ClientCapabilities) {
			return c.decideStateless(form)
		}
	} else if session, ok := server.ClientSessionFromContext(ctx).(server.SessionWithClientInfo); ok && offersForms(session.GetClientCapabilities()) {
		answer, err := c.MCP.RequestElicitation(ctx, mcp.ElicitationRequest{Request: mcp.Request{Method: string(mcp.MethodElicitationCreate)}, Params: form})
		if err != nil {
			return errNoAnswer
		}
		return agreed(answer)
	}
	switch yes, err := c.pool.Person.Confirm(ctx, question); {
	case errors.Is(err, ask.ErrNoAskpass):
		return errNoWay
	case err != nil:
		return fmt.Errorf("%w: %w", errNoAnswer, err)
	case !yes:
		return errDeclined
	}
	return nil
}

func offersForms(capabilities mcp.ClientCapabilities) bool {
	offer := capabilities.Elicitation
	return offer != nil && (offer.Form != nil || offer.URL == nil)
}

func agreed(answer *mcp.ElicitationResult) error {
	if answer == nil {
		return errNoAnswer
	}
	if content, _ := answer.Content.(map[string]any); answer.Action != mcp.ElicitationResponseActionAccept || content[answerKey] != true {
		return errDeclined
	}
	return nil
}

func (c *call) decideStateless(form mcp.ElicitationParams) error {
	encoded, err := json.Marshal([]any{c.tool.name, c.arguments.value.Interface()})
	if err != nil {
		return err
	}
	identity := sha256.Sum256(encoded)
	if state := c.request.Params.RequestState; state != "" && c.granted == nil {
		open, found := c.decisions.take(state)
		if !found || open.call != identity {
			return errForgotten
		}
		if err := agreed(server.ElicitationResponse(c.request.Params.InputResponses, answerKey)); err != nil {
			return err
		}
		c.granted = open.granted
	}
	if slices.Contains(c.granted, form.Message) {
		return nil
	}
	state := c.decisions.put(decision{call: identity, granted: append(c.granted, form.Message), at: time.Now()})
	return &inputNeededError{server.NewInputRequestBuilder(state).Elicit(answerKey, form).ToolResult()}
}
