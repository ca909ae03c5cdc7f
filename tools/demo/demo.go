// Package demo is the guided tour: an MCP client that launches sshmcp as a real
// one does, and works on an embedded SSH server.
package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/sshmcp/sshmcp/sshpool/loopback"
)

// Run takes the tour and prints it to out. With stay, it then keeps the
// dashboard open until ctx ends.
func Run(ctx context.Context, out io.Writer, stay bool) error {
	server, err := loopback.Start()
	if err != nil {
		return err
	}
	defer server.Close()
	local, err := os.MkdirTemp("", "sshmcp-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(local)
	mcpClient, err := launch(ctx, server.ConfigFile, local)
	if err != nil {
		return fmt.Errorf("the demo could not start sshmcp: %w", err)
	}
	defer mcpClient.Close()

	fmt.Fprintln(out, "An MCP client has launched sshmcp. The host is an SSH server inside this process,\non loopback, with a throwaway key and home.")
	t := &tour{ctx: ctx, out: out, client: mcpClient, colour: stay}
	t.commands()
	t.tasks(server.Cut)
	t.files(local)
	t.dashboard(stay)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The person ended the tour.
	}
	if t.err == nil {
		fmt.Fprintln(out, "\nEverything worked. To add sshmcp to your client: sshmcp setup CLIENT")
	}
	return t.err
}

// launch starts this program as a server, with none of the person's own settings.
func launch(ctx context.Context, config, local string) (*client.Client, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	arguments := []string{"--ssh-config", config, "--local-dir", local, "--audit", filepath.Join(local, "audit.jsonl")}
	mcpClient, err := client.NewStdioMCPClientWithOptions(self, nil, arguments,
		transport.WithCommandFunc(func(ctx context.Context, program string, _, arguments []string) (*exec.Cmd, error) {
			command := exec.CommandContext(ctx, program, arguments...)
			command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "SSHMCP_") })
			return command, nil
		}))
	if err != nil {
		return nil, err
	}
	var hello mcp.InitializeRequest
	hello.Params.ProtocolVersion, hello.Params.ClientInfo = mcp.LATEST_PROTOCOL_VERSION, mcp.Implementation{Name: "sshmcp demo", Version: "1"}
	if _, err := mcpClient.Initialize(ctx, hello); err != nil {
		_ = mcpClient.Close()
		return nil, err
	}
	return mcpClient, nil
}
