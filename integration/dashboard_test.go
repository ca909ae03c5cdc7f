package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// monitoringURL returns the link that the tool gives, and the token in it.
func monitoringURL(t *testing.T, c *testbed.Client, session string) (link, token string) {
	t.Helper()
	args := testbed.Args{}
	if session != "" {
		args["session"] = session
	}
	reply := c.Call("ssh_get_monitoring_url", args).WantMatch(`http://\S+token=\w+`)
	found := regexp.MustCompile(`http://\S+token=(\w+)`).FindStringSubmatch(reply.Text)
	return found[0], found[1]
}

// A site is a listener of sshmcp, with one of its tokens.
type site struct {
	t           *testing.T
	addr, token string
}

func dashboardOf(t *testing.T, c *testbed.Client) site {
	t.Helper()
	link, token := monitoringURL(t, c, "")
	u, err := url.Parse(link)
	if err != nil {
		t.Fatal(err)
	}
	return site{t, u.Host, token}
}

// begin sends a request such as "GET /", with the token and further headers
// given as names and values in turn.
func (s site) begin(line, body string, headers ...string) *http.Response {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(ctx, method, "http://"+s.addr+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+s.token)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := (&http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: time.Minute}).RoundTrip(req)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

// want is begin, and requires a status. It returns the header and the body.
func (s site) want(status int, line, body string, headers ...string) (http.Header, string) {
	s.t.Helper()
	resp := s.begin(line, body, headers...) //nolint:bodyclose // begin closes it.
	if resp.StatusCode != status {
		s.t.Errorf("%s %q: got %s, want %d", line, headers, resp.Status, status)
		return resp.Header, ""
	}
	text, _ := io.ReadAll(resp.Body)
	return resp.Header, string(text)
}

func TestDashboardGuards(t *testing.T) {
	t.Parallel()
	c := testbed.Launch(t, testbed.Config{Flags: []string{"--log", "debug"}})
	own := dashboardOf(t, c)
	upgrade := []string{"Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA=="}
	header, _ := own.want(200, "GET /", "")
	cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")

	for _, path := range []string{"/", "/session/a", "/api/status", "/api/sessions", "/ws/dashboard", "/ws/session/a", "/ws/host/a", "/page.html"} {
		for _, token := range []string{"", "wrong", own.token[1:]} {
			site{t, own.addr, token}.want(401, "GET "+path+"?token="+token, "", upgrade...)
		}
		for _, host := range []string{"evil.example", "localhost.evil.example:8022", "127.0.0.1.evil.example"} {
			own.want(403, "GET "+path, "", append(upgrade, "Host", host)...)
			own.want(403, "GET "+path, "", append(upgrade, "Origin", "http://"+host)...)
		}
		own.want(403, "GET "+path, "", append(upgrade, "Origin", "null")...)
	}
	for _, host := range []string{"localhost:9", "LOCALHOST", "127.0.0.1:9", "[::1]:9"} {
		own.want(200, "GET /api/status", "", "Host", host, "Origin", "http://"+host)
	}

	stranger := site{t, own.addr, ""}
	stranger.want(200, "GET /static/xterm/xterm.mjs", "")
	stranger.want(403, "GET /static/main.js", "", "Host", "evil.example")
	stranger.want(200, "GET /?token="+own.token, "")
	// Every server on loopback is sent the cookie, so it must reveal nothing.
	stranger.want(200, "GET /", "", "Cookie", cookie)
	stranger.want(401, "GET /api/sessions", "", "Cookie", cookie)
	stranger.want(401, "GET /ws/dashboard", "", append(upgrade, "Cookie", cookie)...)
	own.want(404, "POST /mcp", "{}")

	if header.Get("Referrer-Policy") != "no-referrer" || !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'") {
		t.Errorf("the page's header is %v", header)
	}
	if strings.Contains(c.Stderr()+cookie, own.token) {
		t.Errorf("the token is in the cookie %q or the log:\n%s", cookie, c.Stderr())
	}
}

func TestDashboardListensOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	port := testbed.FreePort(t)
	addr := fmt.Sprint("127.0.0.1:", port)
	listening := func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	}
	config := testbed.Config{Env: []string{fmt.Sprint("PORT=", port)}}
	first := testbed.Launch(t, config)
	if listening() {
		t.Fatal("a port is open before anyone asked")
	}

	one, two := dashboardOf(t, first), dashboardOf(t, first.Another())
	if one.addr != addr || two.addr == addr || dashboardOf(t, first) != one {
		t.Errorf("with PORT=%d, two copies listen on %s and %s", port, one.addr, two.addr)
	}
	one.want(200, "GET /api/status", "")
	two.want(200, "GET /api/status", "")
	site{t, two.addr, one.token}.want(401, "GET /api/status", "")

	first.CloseStdin()
	first.Wait()
	config.Flags = []string{"--dashboard"}
	testbed.Launch(t, config)
	testbed.Eventually(t, "--dashboard opens the port", listening)
}

func TestDashboardAPI(t *testing.T) {
	t.Parallel()
	host := testbed.AnyHost(t)
	c := testbed.Connect(t, host)
	own := dashboardOf(t, c)
	if _, body := own.want(200, "GET /api/sessions", ""); body != "[]\n" {
		t.Errorf("no sessions are listed as %q", body)
	}
	c.Call("ssh_connect", testbed.Args{"name": "build", "host": host.Alias}).Want("")

	var sessions []struct {
		Name, Host, User, Status string
		Port                     int
		ConnectedAt              time.Time `json:"connected_at"`
	}
	_, body := own.want(200, "GET /api/sessions", "")
	if err := json.Unmarshal([]byte(body), &sessions); err != nil || len(sessions) != 1 {
		t.Fatalf("sessions: %s (%v)", body, err)
	}
	if s := sessions[0]; s.Name != "build" || s.Host != host.Hostname || s.Port != host.Port || s.User != host.User ||
		s.Status != "connected" || s.ConnectedAt.IsZero() {
		t.Errorf("sessions: %s", body)
	}
	if _, body := own.want(200, "GET /api/status", ""); !regexp.MustCompile(`^{"sessions":1,"status":"ok","version":".+"}`).MatchString(body) {
		t.Errorf("status: %s", body)
	}
	if link, _ := monitoringURL(t, c, "build"); link != "http://"+own.addr+"/session/build?token="+own.token {
		t.Errorf("the session's link is %s", link)
	}
	c.Call("ssh_get_monitoring_url", testbed.Args{"session": "nonesuch"}).WantError("nonesuch")
}
