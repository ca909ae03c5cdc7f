package tools

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/sshmcp/sshmcp/sshpool/ask"
	"github.com/sshmcp/sshmcp/sshpool/dial"
	"github.com/sshmcp/sshmcp/tools/policy"
)

const (
	decisionLife = 10 * time.Minute
	// maxShown bounds how much of one argument the person is shown.
	maxShown = 8000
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
	asked   time.Time
}

// inputNeededError ends a call with a question. The client calls again with the answer.
type inputNeededError struct{ result *mcp.CallToolResult }

func (*inputNeededError) Error() string { return "the person is being asked" }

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
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.decisions, func(_ string, open decision) bool { return time.Since(open.asked) > decisionLife })
	if state := c.request.Params.RequestState; state != "" && c.granted == nil {
		open, found := c.decisions[state]
		if delete(c.decisions, state); !found || open.call != identity {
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
	state := rand.Text()
	c.decisions[state] = decision{call: identity, granted: append(c.granted, form.Message), asked: time.Now()}
	return &inputNeededError{server.NewInputRequestBuilder(state).Elicit(answerKey, form).ToolResult()}
}

// approvalQuestion shows the person the whole call, with nothing that could hide a part of it.
func (c *call) approvalQuestion(on []string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Allow %s on %s?\n", c.tool.name, strings.Join(on, ", "))
	if dir := c.target.Dir(); dir != "" {
		fmt.Fprintf(&text, "\nsession's directory: %s", visible(dir))
	}
	if c.job != nil {
		fmt.Fprintf(&text, "\nprogram: %s", visible(c.job.Title))
	}
	for _, f := range c.tool.fields {
		if value := reflect.Indirect(c.arguments.value.Elem().FieldByIndex(f.index)); value.IsValid() && (f.required || !value.IsZero()) && f.name != "host" {
			fmt.Fprintf(&text, "\n%s: %s", f.name, visible(fmt.Sprint(value)))
		}
	}
	return text.String()
}

// visible indents a value's further lines, and spells out what does not print.
func visible(value string) string {
	var text strings.Builder
	for i, char := range value {
		switch {
		case i >= maxShown:
			return fmt.Sprintf("%s\n    … and %d MORE BYTES THAT ARE NOT SHOWN", text.String(), len(value)-i)
		case char == '\n':
			text.WriteString("\n    ")
		case unicode.IsPrint(char) || char == '\t':
			text.WriteRune(char)
		default:
			text.WriteString(strings.Trim(fmt.Sprintf("%+q", char), "'"))
		}
	}
	return text.String()
}

// TrustQuestion is what the person is asked about a host key that is not yet known.
func TrustQuestion(unknown *dial.UnknownHostError) string {
	return fmt.Sprintf("The host %s (%s, port %d) is not known yet. Its key's fingerprint is\n%s\nTrust it, and add it to known_hosts?",
		unknown.Host.Name, unknown.Host.HostName, unknown.Host.Port, unknown.Fingerprint)
}
