// Command sshmcp is an MCP server with which an AI agent works on remote hosts over SSH.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/sshmcp/sshmcp/sshpool/dial"
	"github.com/sshmcp/sshmcp/tools/demo"
)

// version is set by the release build. Otherwise the module's version stands in.
var version string

const usage = `An MCP server with which an AI agent works on the hosts of your SSH config.

Usage:
  sshmcp                speak MCP over stdio
  sshmcp serve          speak MCP over HTTP, with the dashboard; the token is $SSHMCP_BEARER, or is made
  sshmcp demo           tour the tools on an embedded SSH server; needs no host, keys or config
  sshmcp check HOST     connect to a host, and say what works or what failed
  sshmcp setup CLIENT   print the entry for %s

Each flag can also be set as SSHMCP_NAME. One that takes a GLOB or DIR can be repeated.
%s`

func main() {
	dial.ActAsAskpass()
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	ballast := tuneCollector()
	endings := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), endings...)
	// Without this, a client that closes standard output would end the process at once.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := run(ctx, os.Args[1:])
	runtime.KeepAlive(ballast)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sshmcp:", err)
		os.Exit(1)
	}
}

// tuneCollector gives the collector room, as each SSH packet is garbage, but not in
// proportion to the output logs. The ballast adds 6 MB of it, and is never touched.
func tuneCollector() (ballast []byte) {
	// Allocating the ballast would start a collection, and hold up the first replies.
	debug.SetGCPercent(-1)
	ballast = make([]byte, 30<<20)
	// No login is this quick, so only the start-up's garbage has gathered by then.
	time.AfterFunc(30*time.Millisecond, func() {
		debug.SetGCPercent(20)
		debug.FreeOSMemory()
	})
	return ballast
}

func run(ctx context.Context, arguments []string) error {
	f := newFlags()
	if err := f.parse(arguments); err != nil {
		return fmt.Errorf("%w. See sshmcp --help", err)
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: f.log})))
	command, operand, words := f.set.Arg(0), f.set.Arg(1), f.set.NArg()
	switch {
	case f.help || command == "help":
		fmt.Printf(usage, clientNames(), f.set.FlagUsages())
	case f.version:
		fmt.Println("sshmcp", version)
	case words == 0:
		return serveStdio(ctx, f)
	case words == 1 && command == "serve":
		return serveHTTP(ctx, f)
	case words == 1 && command == "demo":
		return demo.Run(ctx, os.Stdout, term.IsTerminal(int(os.Stdout.Fd())))
	case words == 2 && command == "check":
		return check(ctx, f, operand)
	case command == "check":
		return errors.New(`check needs one host, as in "sshmcp check web1"`)
	case words <= 2 && command == "setup":
		return setup(f, operand)
	default:
		return fmt.Errorf(`%q is not one of "serve", "demo", "check HOST" and "setup CLIENT". See sshmcp --help`, strings.Join(f.set.Args(), " "))
	}
	return nil
}
