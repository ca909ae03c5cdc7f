package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"golang.org/x/term"

	"github.com/sshmcp/sshmcp/tools/stdio"
)

func serveStdio(ctx context.Context, f *flags) error {
	a := newApp(f)
	defer a.close()
	if f.dashboard {
		if _, err := a.dashboard.URL(""); err != nil {
			slog.Warn("the dashboard cannot start", "error", err)
		}
	}
	return stdio.Serve(ctx, a.tools.MCP, protocolInput(), os.Stdout)
}

func serveHTTP(ctx context.Context, f *flags) error {
	addr := cmp.Or(f.listen, defaultAddr())
	if _, err := strconv.ParseUint(cmp.Or(os.Getenv("PORT"), "0"), 10, 16); err != nil && f.listen == "" {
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

	a := newApp(f)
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
