package integration

import (
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

const (
	initializeRequest = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":` +
		`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`
	pingRequest = `{"jsonrpc":"2.0","id":2,"method":"ping"}`
)

func endpointOf(t *testing.T, c *testbed.Client) site {
	return site{t, strings.TrimPrefix(c.URL, "http://"), c.Bearer}
}

func TestHTTPGuards(t *testing.T) {
	t.Parallel()
	c := testbed.Launch(t, testbed.Config{HTTP: true, Flags: []string{"--log", "debug"}})
	mcp, page := endpointOf(t, c), dashboardOf(t, c)
	if page.addr != mcp.addr {
		t.Errorf("the dashboard is on %s, and /mcp on %s", page.addr, mcp.addr)
	}
	for _, line := range []string{"POST /mcp", "GET /mcp", "DELETE /mcp"} {
		page.want(401, line, initializeRequest)
		site{t, mcp.addr, ""}.want(401, line+"?token="+mcp.token, initializeRequest)
		mcp.want(403, line, initializeRequest, "Origin", "https://evil.example")
		mcp.want(403, line, initializeRequest, "Host", "evil.example")
	}
	mcp.want(200, "POST /mcp", initializeRequest, "Host", "localhost:1", "Origin", "http://localhost:6274")
	mcp.want(401, "GET /api/sessions", "")
	mcp.want(413, "POST /mcp", strings.Repeat(" ", 33<<20), "Expect", "100-continue")
	if strings.Contains(c.Stderr(), c.Bearer) {
		t.Errorf("a token that was given is printed:\n%s", c.Stderr())
	}
}

func TestHTTPSessionLifecycle(t *testing.T) {
	t.Parallel()
	c := testbed.Launch(t, testbed.Config{HTTP: true})
	mcp := endpointOf(t, c)
	header, _ := mcp.want(200, "POST /mcp", initializeRequest)
	id := header.Get("Mcp-Session-Id")
	if id == "" || id == c.SessionID() {
		t.Fatalf("two clients have the IDs %q and %q", id, c.SessionID())
	}
	mcp.want(400, "POST /mcp", pingRequest)
	mcp.want(200, "POST /mcp", pingRequest, "Mcp-Session-Id", id)
	stream := mcp.begin("GET /mcp", "", "Mcp-Session-Id", id) //nolint:bodyclose // begin closes it.
	if got := stream.Header.Get("Content-Type"); got != "text/event-stream" {
		t.Errorf("GET gives %s, as %q", stream.Status, got)
	}

	mcp.want(200, "DELETE /mcp", "", "Mcp-Session-Id", id)
	if _, err := io.Copy(io.Discard, stream.Body); err != nil {
		t.Errorf("the stream did not end with its session: %v", err)
	}
	mcp.want(404, "POST /mcp", pingRequest, "Mcp-Session-Id", id)
	mcp.want(404, "GET /mcp", "", "Mcp-Session-Id", id)
	mcp.want(200, "POST /mcp", pingRequest, "Mcp-Session-Id", c.SessionID())
}

// Fresh clients number their requests alike, so a mix-up by ID would show.
func TestHTTPClientsAreKeptApart(t *testing.T) {
	t.Parallel()
	for _, modern := range []bool{false, true} {
		t.Run(fmt.Sprint("modern=", modern), func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, testbed.Options{})
			c := testbed.Launch(t, testbed.Config{HTTP: true, Hosts: []testbed.Host{server.Host}})
			one, two, other := c.Peer(modern), c.Peer(modern), c.Peer(modern)
			doomed := one.StartExec("echo for-one; sleep 602")
			kept := two.StartExec("echo for-two; until [ -e go ]; do sleep 0.05; done")
			heard := func(call *testbed.Pending, text string) bool {
				return strings.Contains(fmt.Sprint(call.Progress()), text)
			}
			testbed.Eventually(t, "each hears of its own progress", func() bool { return heard(doomed, "for-one") && heard(kept, "for-two") })

			for id := range 5 {
				params := testbed.Args{"requestId": id}
				if modern {
					params["_meta"] = testbed.Args{"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
				}
				other.Notify("notifications/cancelled", params)
			}
			doomed.Cancel()
			testbed.Eventually(t, "the cancelled command is gone", func() bool { return len(server.Processes("sleep 602")) == 0 })
			server.WriteFile("go", "")
			kept.Wait().WantOutput("for-two")
			if heard(doomed, "for-two") || heard(kept, "for-one") {
				t.Errorf("progress crossed between clients: %v and %v", doomed.Progress(), kept.Progress())
			}

			one.Call("ssh_connect", testbed.Args{"name": "shared", "host": server.Alias}).Want("")
			one.Exec("x=1", testbed.Args{"session": "shared"}).Want("exit 0")
			two.Exec("echo $x", testbed.Args{"session": "shared"}).WantOutput("1")
		})
	}
}

// In the older revisions, only notifications/cancelled cancels.
func TestHTTPDroppedConnectionLeavesAnOlderClientsCommandRunning(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Launch(t, testbed.Config{HTTP: true, Hosts: []testbed.Host{server.Host}})
	body := `{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"ssh_exec","arguments":` +
		`{"host":"web1","command":"touch began; sleep 1; touch finished"}}}`
	conn, err := net.Dial("tcp", endpointOf(t, c).addr)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nMcp-Session-Id: %s\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", c.Bearer, c.SessionID(), len(body), body)
	testbed.Eventually(t, "the command runs", func() bool { return server.Exists("began") })
	_ = conn.Close()
	testbed.Eventually(t, "the command finishes", func() bool { return server.Exists("finished") })
}

func TestHTTPShutdownLeavesCommandsRunning(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Launch(t, testbed.Config{HTTP: true, Modern: true, Hosts: []testbed.Host{server.Host}})
	c.StartExec("touch began; until [ -e go ]; do sleep 0.05; done; touch finished")
	testbed.Eventually(t, "the command runs", func() bool { return server.Exists("began") })
	c.Signal(syscall.SIGTERM)
	if code := c.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	server.WriteFile("go", "")
	testbed.Eventually(t, "the command finishes", func() bool { return server.Exists("finished") })
}

func TestServeMakesATokenAndKeepsToItsPort(t *testing.T) {
	t.Parallel()
	port := testbed.FreePort(t)
	config := testbed.Config{Flags: []string{"serve"}, Env: []string{fmt.Sprint("PORT=", port)}}
	log, err := os.Create(testbed.TempDir(t) + "/stderr")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := testbed.Command(t, config)
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	var bearer []string
	testbed.Eventually(t, "the token is printed", func() bool {
		bearer = regexp.MustCompile(`Bearer (\w+)\n`).FindStringSubmatch(testbed.ReadFile(t, log.Name()))
		return bearer != nil
	})
	site{t, fmt.Sprint("127.0.0.1:", port), bearer[1]}.want(200, "POST /mcp", initializeRequest)

	for _, bad := range []struct{ env, want string }{
		{config.Env[0], "--listen"},
		{"PORT=http2", "PORT"},
		{"SSHMCP_LISTEN=8022", "HOST:PORT"},
	} {
		config.Env = []string{bad.env}
		if out, err := testbed.Command(t, config).CombinedOutput(); err == nil || !strings.Contains(string(out), bad.want) {
			t.Errorf("with %s: %v\n%s", bad.env, err, out)
		}
	}
}
