package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// runNode runs Node in this directory, with a private home and the variables
// of env, and returns its output. It fails the test if Node does.
func runNode(t *testing.T, env []string, args ...string) string {
	t.Helper()
	node, err := exec.LookPath("node")
	if _, missing := os.Stat("../node_modules"); err != nil || missing != nil {
		testbed.Skip(t, `Node, and the packages that "npm ci" installs`)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, node, args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + testbed.TempDir(t), "NO_COLOR=1"}, env...)
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("node %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

func TestDashboardTranscript(t *testing.T) {
	t.Parallel()
	runNode(t, nil, "js/transcript.test.js")
}

// With TEST_SCREENSHOTS=DIR, this also saves pictures of the page there.
func TestDashboardInChromium(t *testing.T) {
	t.Parallel()
	chromium := testbed.Need(t, "chromium")
	server := testbed.Start(t, testbed.Options{})
	far := testbed.NewRelay(t, server.Host, 150*time.Millisecond)
	locked := testbed.StartMock(t, testbed.MockOptions{
		Password: func(password string) bool { return password == "open sesame" },
		Exec: func(s *testbed.MockSession) int {
			_, _ = fmt.Fprintln(s, "welcome")
			return 0
		},
	})
	c := testbed.Launch(t, testbed.Config{
		HTTP:  true,
		Hosts: []testbed.Host{server.Host, server.As("web2"), far.As("backup"), locked.As("vault")},
		Flags: []string{"--plain-host", "vault", "--log", "debug"},
	})
	big := testbed.WriteFile(t, filepath.Join(c.Dir, "dump.sql"), "", 0o600)
	if err := os.Truncate(big, 4e9); err != nil {
		t.Fatal(err)
	}

	page, token := monitoringURL(t, c, "")
	t.Log(runNode(t, []string{
		"CHROMIUM=" + chromium, "PAGE=" + page, "MCP_URL=" + c.URL + "/mcp", "BEARER=" + c.Bearer,
		fmt.Sprint("SSHMCP_PID=", c.PID()), "REMOTE_HOME=" + server.Home, "SCREENSHOTS=" + os.Getenv("TEST_SCREENSHOTS"),
	}, "js/dashboard.test.js"))

	if log := c.Stderr(); strings.Contains(log, token) || strings.Contains(log, "open sesame") {
		t.Errorf("the token or the password is in the log:\n%s", log)
	}
}
