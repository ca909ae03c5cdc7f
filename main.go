// Command sshmcp is an MCP server with which an AI agent works on remote hosts over SSH.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
	"golang.org/x/term"

	"github.com/sshmcp/sshmcp/dashboard"
	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/ask"
	"github.com/sshmcp/sshmcp/sshpool/dial"
	"github.com/sshmcp/sshmcp/tools"
	"github.com/sshmcp/sshmcp/tools/demo"
	"github.com/sshmcp/sshmcp/tools/policy"
	"github.com/sshmcp/sshmcp/tools/stdio"
)

// version is set by the release build. Otherwise the module's version stands in.
var version string

type commandLine struct {
	flags

	Stdio stdioCommand `cmd:"" default:"1" hidden:""`
	Serve serveCommand `cmd:"" help:"Speak MCP over Streamable HTTP, with the dashboard."`
	Demo  demoCommand  `cmd:"" help:"Take a tour of the tools, on an embedded SSH server. Needs no host, keys or config."`
	Check checkCommand `cmd:"" help:"Connect to a host, and say what works or what failed."`
	Setup setupCommand `cmd:"" help:"Print the entry or command that adds sshmcp to a client."`
}

func main() {
	dial.ActAsAskpass()
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	var line commandLine
	parsed := kong.Parse(&line, kong.Name("sshmcp"), kong.DefaultEnvars("SSHMCP"), kong.Vars{"version": "sshmcp " + version},
		kong.Description("An MCP server with which an AI agent works on the hosts of your SSH config. With no command, it speaks MCP over stdio."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: line.Log})))
	// The output logs are most of the heap, and their size is bounded.
	debug.SetGCPercent(60)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// Without this, a client that closes standard output would end the process at once.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	parsed.BindTo(ctx, (*context.Context)(nil))
	err := parsed.Run(&line.flags)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sshmcp:", err)
		os.Exit(1)
	}
}

// app is the parts of a running sshmcp, wired together.
type app struct {
	pool      *sshpool.Pool
	tools     *tools.Server
	dashboard *dashboard.Server
}

func (f *flags) newPool(person *ask.Person) *sshpool.Pool {
	return sshpool.New(sshpool.Options{ConfigFile: f.SSHConfig, Person: person, PlainHosts: f.PlainHost})
}

func (f *flags) newApp() *app {
	pool := f.newPool(ask.New(f.Askpass))
	board := dashboard.New(pool, version, defaultAddr())
	return &app{pool: pool, dashboard: board, tools: tools.New(pool, tools.Options{
		Version: version, MaxWait: f.MaxWait, MaxOutput: f.MaxOutput, Audit: f.auditLog(),
		Limits:    policy.Limits{Allow: f.AllowHost, ReadOnly: f.ReadOnlyHost, Confirm: f.ConfirmHost},
		LocalDirs: f.LocalDir, OwnFiles: []string{stateDir(), string(f.auditLog())},
		Dashboard: board.URL,
	})}
}

// close ends the pool first: closing an HTTP connection would cancel its command.
func (a *app) close() {
	a.pool.Close()
	a.tools.Close()
	a.dashboard.Close()
}

type stdioCommand struct{}

func (stdioCommand) Run(ctx context.Context, f *flags) error {
	a := f.newApp()
	defer a.close()
	if f.Dashboard {
		if _, err := a.dashboard.URL(""); err != nil {
			slog.Warn("the dashboard cannot start", "error", err)
		}
	}
	return stdio.Serve(ctx, a.tools.MCP, os.Stdin, os.Stdout)
}

type demoCommand struct{}

func (demoCommand) Run(ctx context.Context) error {
	return demo.Run(ctx, os.Stdout, term.IsTerminal(int(os.Stdout.Fd())))
}
