package stdio

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// session is the one client, as mcp-go sees it.
type session struct {
	// It keeps the client's name and capabilities. The interface hides its other features.
	server.SessionWithClientInfo

	ctx           context.Context
	notifications chan mcp.JSONRPCNotification
	messages      chan outgoing

	mu        sync.Mutex // guards the rest
	asked     int
	questions map[string]chan json.RawMessage
}

type outgoing struct {
	message any
	written chan struct{}
}

func newSession(ctx context.Context) *session {
	return &session{
		SessionWithClientInfo: server.NewInProcessSession("stdio", nil),
		ctx:                   ctx, notifications: make(chan mcp.JSONRPCNotification, 1024), messages: make(chan outgoing),
		questions: map[string]chan json.RawMessage{},
	}
}

// write sends messages until the output fails. A call's notifications go before its reply.
func (s *session) write(out io.Writer) {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for {
		var err error
		select {
		case notification := <-s.notifications:
			err = encoder.Encode(notification)
		case next := <-s.messages:
			for len(s.notifications) > 0 {
				_ = encoder.Encode(<-s.notifications) // The next write fails too.
			}
			err = encoder.Encode(next.message)
			close(next.written)
		case <-s.ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func (s *session) send(message any) {
	next := outgoing{message, make(chan struct{})}
	select {
	case s.messages <- next:
		<-next.written
	case <-s.ctx.Done():
	}
}

// RequestElicitation asks a client that uses initialize.
func (s *session) RequestElicitation(ctx context.Context, question mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	answer := make(chan json.RawMessage, 1)
	s.mu.Lock()
	s.asked++
	id := s.asked
	s.questions[fmt.Sprint(id)] = answer
	s.mu.Unlock()
	s.send(mcp.JSONRPCRequest{JSONRPC: mcp.JSONRPC_VERSION, ID: mcp.NewRequestId(id), Request: question.Request, Params: question.Params})
	select {
	case raw := <-answer:
		var result mcp.ElicitationResult
		if json.Unmarshal(raw, &result) != nil {
			return nil, errors.New("the client could not ask")
		}
		return &result, nil
	case <-ctx.Done():
		s.answer(json.RawMessage(fmt.Sprint(id)), nil)
		s.send(mcp.JSONRPCNotification{JSONRPC: mcp.JSONRPC_VERSION, Notification: mcp.Notification{
			Method: string(mcp.MethodNotificationCancelled), Params: mcp.NotificationParams{AdditionalFields: map[string]any{"requestId": id}},
		}})
		return nil, ctx.Err()
	}
}

// answer delivers the result of a question, and reports whether that was open.
func (s *session) answer(id, result json.RawMessage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting, open := s.questions[string(id)]
	if open {
		waiting <- result
		delete(s.questions, string(id))
	}
	return open
}

func (s *session) NotificationChannel() chan<- mcp.JSONRPCNotification { return s.notifications }

// Initialized is true from the start for mcp-go's notifications, since a
// stateless client never initializes.
func (s *session) Initialized() bool { return true }
