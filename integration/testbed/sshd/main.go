// Command sshd keeps one testbed server running until SIGTERM, for
// scripts/test-sshd.sh. It writes the files config and log into a directory.
package main

import (
	"context"
	"flag"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func main() {
	port := flag.Int("port", 2222, "the loopback port")
	dir := flag.String("dir", ".", "where to write config, known_hosts and log")
	flag.Parse()
	ok := testbed.Run(func(t testbed.TB) {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		server := testbed.Start(t, testbed.Options{Port: *port})
		if err := os.Symlink(filepath.Join(server.Dir, "log"), filepath.Join(*dir, "log")); err != nil {
			t.Fatalf("%v", err)
		}
		knownHosts := `UserKnownHostsFile "` + filepath.Join(*dir, "known_hosts") + `"`
		testbed.WriteConfig(t, *dir, "", server.As("test-sshd").With(knownHosts, "IdentitiesOnly yes"))
		<-ctx.Done()
	})
	if !ok {
		os.Exit(1)
	}
}
