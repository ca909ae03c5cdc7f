package integration

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// A viewer is a WebSocket of the dashboard.
type viewer struct {
	*websocket.Conn
	t   *testing.T
	ctx context.Context
}

func (s site) tryView(path string) (viewer, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	s.t.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, "ws://"+s.addr+path, &websocket.DialOptions{ //nolint:bodyclose // Dial does.
		HTTPHeader: http.Header{"Authorization": {"Bearer " + s.token}},
		HTTPClient: &http.Client{Transport: &http.Transport{}},
	})
	if err == nil {
		conn.SetReadLimit(1 << 20)
		s.t.Cleanup(func() { _ = conn.CloseNow() })
	}
	return viewer{conn, s.t, ctx}, err
}

func (s site) view(path string) viewer {
	s.t.Helper()
	v, err := s.tryView(path)
	if err != nil {
		s.t.Fatal(err)
	}
	return v
}

// untilEnd reads up to the end of a job. It returns the output since the last
// gap, the bytes skipped, and where to resume.
func (v viewer) untilEnd() (output string, skipped, next int64) {
	v.t.Helper()
	for {
		var message struct {
			Next, Skipped int64
			Records       []struct {
				Type string
				Data []byte
			}
		}
		if err := wsjson.Read(v.ctx, v.Conn, &message); err != nil {
			v.t.Fatal(err)
		}
		if skipped += message.Skipped; message.Skipped > 0 {
			output = ""
		}
		for _, record := range message.Records {
			switch record.Type {
			case "end":
				return output, skipped, message.Next
			case "stdout":
				output += string(record.Data)
			}
		}
	}
}

// until reads up to a message that contains part, or else to the socket's close.
func (v viewer) until(part string) error {
	for {
		if _, data, err := v.Read(v.ctx); err != nil || strings.Contains(string(data), part) {
			return err
		}
	}
}

func (v viewer) say(message string) { _ = v.Write(v.ctx, websocket.MessageText, []byte(message)) }

func TestDashboardHistoryPrecedesTheListener(t *testing.T) {
	t.Parallel()
	host := testbed.AnyHost(t)
	c := testbed.Connect(t, host)
	c.Exec("echo early").WantOutput("early")

	own, path := dashboardOf(t, c), "/ws/host/"+host.Alias
	output, _, next := own.view(path).untilEnd()
	c.Exec("echo later").WantOutput("later")
	resumed, skipped, _ := own.view(fmt.Sprint(path, "?from=", next)).untilEnd()
	if output != "early\n" || resumed != "later\n" || skipped != 0 {
		t.Errorf("got %q, then %q after skipping %d", output, resumed, skipped)
	}
	own.want(404, "GET /ws/session/nonesuch", "")
}

func TestDashboardBadMessageClosesOnlyItsSocket(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t)
	own := dashboardOf(t, c)
	good := own.view("/ws/dashboard")
	for _, message := range []string{"", "{", "[]", "null", `{"type":"exec"}`, `{"type":"history","lines":"x"}`, strings.Repeat(" ", 1<<16)} {
		bad := own.view("/ws/dashboard")
		bad.say(message)
		if err := bad.until("no message has this"); bad.ctx.Err() != nil {
			t.Errorf("%.20q left its socket open: %v", message, err)
		}
	}
	for request, reply := range map[string]string{
		`{"type":"history","lines":49}`:           "from 50 to 10000",
		`{"type":"history","lines":60}`:           `"history":60`,
		`{"type":"stop","id":"a"}`:                "already ended",
		`{"type":"forget","id":"host/b"}`:         `"id":"host/b"`,
		`{"type":"answer","id":"d","secret":"x"}`: `"id":"d"`,
	} {
		good.say(request)
		if err := good.until(reply); err != nil {
			t.Fatalf("%s: %v", request, err)
		}
	}
	c.CloseStdin()
	if err := good.until("no message has this"); websocket.CloseStatus(err) != websocket.StatusGoingAway {
		t.Errorf("at exit: %v", err)
	}
}

func TestDashboardLimitsViewers(t *testing.T) {
	t.Parallel()
	c, checkMemory := launchCapped(t)
	own := dashboardOf(t, c)
	var last viewer
	for range 500 {
		last = own.view("/ws/dashboard")
	}
	if _, body := own.want(503, "GET /ws/dashboard", ""); !strings.Contains(body, "500 viewers") {
		t.Errorf("the refusal says %q", body)
	}
	own.want(200, "GET /api/status", "")
	checkMemory()
	_ = last.CloseNow()
	testbed.Eventually(t, "a closed viewer's place is free", func() bool {
		_, err := own.tryView("/ws/dashboard")
		return err == nil
	})
	// None of them answers a close frame.
	c.CloseStdin()
	if code := c.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestDashboardFloodIsNotHeldUpByViewers(t *testing.T) {
	t.Parallel()
	host := testbed.AnyHost(t)
	c := testbed.Connect(t, host)
	c.Call("ssh_connect", testbed.Args{"name": "flood", "host": host.Alias}).Want("")
	own := dashboardOf(t, c)
	var viewers []viewer
	for range 20 {
		viewers = append(viewers, own.view("/ws/session/flood"))
	}

	wantTheEnd := func(v viewer) {
		if output, skipped, _ := v.untilEnd(); !strings.HasSuffix(output, "LAST\n") || skipped == 0 {
			t.Errorf("a viewer skipped %d bytes, and did not end on the last line", skipped)
		}
	}
	start := time.Now()
	flood := c.StartExec("yes 0123456789012345678901234567890123456789 | head -c 100000000; echo LAST",
		testbed.Args{"session": "flood", "timeout_seconds": 55})
	wantTheEnd(viewers[0])
	flood.Wait().Want("exit 0", "LAST")
	// The others have taken nothing so far, and after 30 s of that they are rightly dropped.
	if time.Since(start) < 25*time.Second {
		wantTheEnd(viewers[1])
	}
	if peak := c.PeakRSS(); peak > 100<<20 && !testbed.Race() {
		t.Errorf("peak memory is %d MB", peak>>20)
	}
}
