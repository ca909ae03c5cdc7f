package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/term"
)

type serveCommand struct {
	Listen string `placeholder:"ADDR" help:"Address to listen on. By default 127.0.0.1, at PORT or 8022."`
}

// Help is shown by kong.
func (serveCommand) Help() string {
	return "Clients of /mcp must send the token in SSHMCP_BEARER. If that is not set, one is made and printed."
}

func (c serveCommand) Run(ctx context.Context, f *flags) error {
	addr := cmp.Or(c.Listen, defaultAddr())
	if _, err := strconv.ParseUint(cmp.Or(os.Getenv("PORT"), "0"), 10, 16); err != nil && c.Listen == "" {
		return fmt.Errorf("PORT is %q, which is not a port number. Correct it, or use --listen", os.Getenv("PORT"))
	}
	bearer := strings.TrimSpace(os.Getenv("SSHMCP_BEARER"))
	shown := "$SSHMCP_BEARER"
	if bearer == "" {
		bearer = rand.Text()
		shown = bearer
	}
	// ssh would pass it on to a ProxyCommand, or by SendEnv to a host.
	_ = os.Unsetenv("SSHMCP_BEARER")

	a := f.newApp()
	endpoint := a.tools.Endpoint()
	defer endpoint.Close()
	defer a.close()
	page, err := a.dashboard.Serve(addr, endpoint, bearer)
	if err != nil {
		return fmt.Errorf("%w. Choose another address with --listen HOST:PORT", err)
	}
	base, _, _ := strings.Cut(page, "?")
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		page = base + " (ask your agent for the link with its token, which is kept out of logs)"
	}
	fmt.Fprintf(os.Stderr, "MCP        %smcp\n           Authorization: Bearer %s\nDashboard  %s\n", base, shown, page)
	<-ctx.Done()
	return nil
}

func defaultAddr() string { return "127.0.0.1:" + cmp.Or(os.Getenv("PORT"), "8022") }
