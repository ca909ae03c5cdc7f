package tools

import (
	"context"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/server"

	"github.com/sshmcp/sshmcp/tools/stdio"
)

// sessionIdleLimit frees the MCP sessions of clients that left without a DELETE.
const sessionIdleLimit = 24 * time.Hour

// HTTP returns the tools' Streamable HTTP handler, which the caller shuts down.
// It trusts every request: Host, Origin and the token are for the caller to check.
func (s *Server) HTTP() *server.StreamableHTTPServer {
	return server.NewStreamableHTTPServer(s.MCP,
		server.WithStateful(true),
		// All who get here hold the one token. Naming an owner makes the library
		// refuse a GET for a session that has ended, which it would otherwise revive.
		server.WithSessionOwner(func(*http.Request) string { return "bearer" }),
		server.WithSessionIdleTTL(sessionIdleLimit),
		server.WithMaxRequestBodyBytes(stdio.MaxMessage),
		server.WithDisableLocalhostProtection(true),
		server.WithHTTPContextFunc(outliveConnection),
	)
}

// outliveConnection keeps a broken connection from stopping a command, in the
// revisions that have sessions. There, a client cancels by a notification alone.
func outliveConnection(ctx context.Context, r *http.Request) context.Context {
	if session := server.ClientSessionFromContext(ctx); r.Method == http.MethodPost && session != nil && session.SessionID() != "" {
		return context.WithoutCancel(ctx)
	}
	return ctx
}
