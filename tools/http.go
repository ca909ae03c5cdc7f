package tools

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/sshmcp/sshmcp/tools/stdio"
)

// sessionIdleLimit frees the MCP sessions of clients that left without a DELETE.
const sessionIdleLimit = 24 * time.Hour

// Endpoint is the tools' Streamable HTTP handler. It trusts every request: Host,
// Origin and the token are for whoever serves it to check.
type Endpoint struct {
	transport *server.StreamableHTTPServer
}

// dropReply keys a function in a request's context, which ends it without a reply.
type dropReply struct{}

// Endpoint returns a handler for /mcp, which the caller closes.
func (s *Server) Endpoint() *Endpoint {
	s.MCP.Use(dropCancelledReplies)
	return &Endpoint{server.NewStreamableHTTPServer(s.MCP,
		server.WithStateful(true),
		// All who get here hold the one token. Naming an owner makes the library
		// refuse a GET for a session that has ended, which it would otherwise revive.
		server.WithSessionOwner(func(*http.Request) string { return "bearer" }),
		server.WithSessionIdleTTL(sessionIdleLimit),
		server.WithMaxRequestBodyBytes(stdio.MaxMessage),
		server.WithDisableLocalhostProtection(true),
		server.WithHTTPContextFunc(s.isolateNotifications),
	)}
}

// ServeHTTP keeps a broken connection from stopping a command, in the revisions
// that have sessions. There, a client cancels by a notification alone.
func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost || mcp.IsModernProtocol(r.Header.Get(mcp.HeaderProtocolVersion)) {
		e.transport.ServeHTTP(w, r)
		return
	}
	ctx, drop := context.WithCancel(context.WithoutCancel(r.Context()))
	defer drop()
	e.transport.ServeHTTP(w, r.WithContext(context.WithValue(ctx, dropReply{}, drop)))
	if ctx.Err() != nil {
		// Only a stream can be empty.
		w.Header().Set("Content-Type", "text/event-stream")
	}
}

// Close ends the MCP sessions.
func (e *Endpoint) Close() {
	_ = e.transport.Shutdown(context.Background()) // Only a listener could fail, and it has none.
}

// dropCancelledReplies spares a client a reply whose ID it has forgotten.
func dropCancelledReplies(next server.ToolHandlerFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result, err := next(ctx, request)
		if drop, ok := ctx.Value(dropReply{}).(context.CancelFunc); ok && ctx.Err() != nil {
			drop()
		}
		return result, err
	}
}

// isolateNotifications protects the calls of clients that have no session, and
// cancel by hanging up. The library files them all under one empty session ID,
// where a notification would cancel any client's call of that number.
func (s *Server) isolateNotifications(ctx context.Context, r *http.Request) context.Context {
	method := r.Header.Get(mcp.HeaderMethod) // Requests must have it.
	if mcp.IsModernProtocol(r.Header.Get(mcp.HeaderProtocolVersion)) && (method == "" || strings.HasPrefix(method, "notifications/")) {
		return s.MCP.WithContext(ctx, server.NewInProcessSession(rand.Text(), nil))
	}
	return ctx
}
