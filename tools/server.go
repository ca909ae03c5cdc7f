// Package tools is sshmcp as an MCP server: calls in, text out.
//
// A tool is declared once, as an argument struct and a thin handler. Its schema,
// annotations, limits and reference page derive from that. Every call passes
// through handle: decode, locate, policy, audit, the handler, render.
package tools

import (
	"context"
	_ "embed"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"golang.org/x/sync/singleflight"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/files"
	"github.com/sshmcp/sshmcp/tools/audit"
	"github.com/sshmcp/sshmcp/tools/policy"
)

//go:embed instructions.md
var instructions string

// all returns the tools, in the order of the reference page.
func all() []tool {
	return []tool{
		listHosts, hostInfo, execTool, connect, disconnect, listSessions, pollTask, sendInput, cancelCommand,
		readFile, writeFile, editFile, upload, download, forward, monitoringURL,
	}
}

// Options configures a Server.
type Options struct {
	Version   string
	MaxWait   time.Duration
	MaxOutput int
	Limits    policy.Limits
	Audit     audit.Log // "" for none
	LocalDirs []string  // the only ones that transfers may touch, if there are any
	OwnFiles  []string  // sshmcp's state, which no transfer may touch
	// Dashboard starts the dashboard if need be, and returns its URL or that of a session's page.
	Dashboard func(session string) (url string, err error)
}

// Server offers the tools over a Pool.
type Server struct {
	MCP *server.MCPServer

	options Options
	pool    *sshpool.Pool
	files   files.Files

	calls         sync.RWMutex // each call holds it for reading
	arrivals      arrivals
	decisions     decisions
	announcements announcements
	trusting      singleflight.Group // by the question about a host key
}

// New returns a Server.
func New(pool *sshpool.Pool, options Options) *Server {
	s := &Server{
		MCP: server.NewMCPServer("sshmcp", options.Version,
			server.WithInstructions(instructions), server.WithToolCapabilities(false), server.WithRecovery()),
		options: options, pool: pool,
		arrivals:      arrivals{last: map[string]chan struct{}{}},
		decisions:     decisions{open: map[string]decision{}},
		announcements: announcements{made: map[string]time.Time{}},
	}
	for _, t := range all() {
		s.MCP.AddTool(t.describe(), func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return s.handle(ctx, &t, request), nil
		})
	}
	return s
}

// Close gives the calls a moment to record their outcomes, and removes what
// interrupted downloads kept for a retry. Close the Pool first.
func (s *Server) Close() {
	ended := make(chan struct{})
	go func() {
		s.calls.Lock()
		defer s.calls.Unlock()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(100 * time.Millisecond):
	}
	s.files.Close()
}
