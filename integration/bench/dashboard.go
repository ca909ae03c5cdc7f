package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"golang.org/x/sync/errgroup"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func dashboardRows(b *bench) {
	b.row("From output to a viewer", local, viewerLatency)
	b.row("100 MB with 20 viewers, one stuck", local, watchedFlood)
	b.row("Longest stall of a tab under 100 MB", local, floodInBrowser)
}

// A watched is an sshmcp with a session, and the URL of that session's page.
type watched struct {
	*site
	client *testbed.Client
	page   *url.URL
}

func (s *site) watched() watched {
	c := s.launch(testbed.Config{Env: []string{fmt.Sprint("PORT=", testbed.FreePort(s))}})
	c.Call("ssh_connect", args{"name": session, "host": alias}).Want("")
	c.Exec("true", args{"session": session}).Want("exit 0")
	reply := c.Call("ssh_get_monitoring_url", args{"session": session}).Want("", "token=")
	page, err := url.Parse(regexp.MustCompile(`http://\S+token=[\w-]+`).FindString(reply.Text))
	s.check(err)
	return watched{s, c, page}
}

// A socket is a WebSocket that lasts a minute at most.
type socket struct {
	*websocket.Conn
	ctx context.Context
}

func (r *row) dial(address string, header http.Header) socket {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	r.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // the library does
	r.check(err)
	conn.SetReadLimit(-1)
	r.Cleanup(func() { _ = conn.CloseNow() })
	return socket{conn, ctx}
}

// view joins the session, and reads past its history.
func (w watched) view() socket {
	viewer := w.dial("ws://"+w.page.Host+"/ws/session/"+session, http.Header{"Authorization": {"Bearer " + w.page.Query().Get("token")}})
	_, _, err := viewer.Read(viewer.ctx)
	w.check(err)
	return viewer
}

// readUntil reads until text has come on a command's standard output.
func (s socket) readUntil(text string) error {
	var seen []byte
	for !bytes.Contains(seen, []byte(text)) {
		var message struct {
			Records []struct {
				Type string
				Data []byte
			}
		}
		if err := wsjson.Read(s.ctx, s.Conn, &message); err != nil {
			return fmt.Errorf("a viewer waiting for %q: %w", text, err)
		}
		seen = seen[max(0, len(seen)-len(text)):]
		for _, record := range message.Records {
			if record.Type == "stdout" {
				seen = append(seen, record.Data...)
			}
		}
	}
	return nil
}

// viewerLatency starts its clock on the server, so it includes the SSH hop.
func viewerLatency(r *row) {
	w := r.site(testbed.Options{}).watched()
	viewer := w.view()
	w.server.Sh("mkfifo gate")
	w.client.StartExec("cat gate", args{"session": session})
	gate, err := os.OpenFile(w.server.Path("gate"), os.O_RDWR, 0)
	r.check(err)
	defer gate.Close()
	count := 0
	r.ours(stdio, func() float64 {
		count++
		line := fmt.Sprintf("line %d\n", count)
		return timed(func() {
			fmt.Fprint(gate, line)
			r.check(viewer.readUntil(line))
		})
	})
	r.raceWarm(30)
	r.wantUnder(50)
}

func (w watched) flood(size int) float64 {
	return took(finish(w.client, w.client.Exec(lines(size), args{"session": session})).Want("exit 0", lastLine))
}

// floodViewers floods so many new viewers, who must each get the last line.
func (w watched) floodViewers(viewers, size int) float64 {
	var readers errgroup.Group
	for range viewers {
		viewer := w.view()
		defer viewer.CloseNow() //nolint:errcheck // it has nothing left to say
		readers.Go(func() error { return viewer.readUntil(lastLine) })
	}
	elapsed := w.flood(size)
	w.check(readers.Wait())
	return elapsed
}

func watchedFlood(r *row) {
	const unwatched = "no viewers"
	s := r.site(testbed.Options{})
	crowded, alone := s.watched(), s.watched()
	crowded.view()
	r.ours(stdio, func() float64 { return crowded.floodViewers(19, r.size(100*mb)) })
	r.ours(unwatched, func() float64 { return alone.flood(r.size(100 * mb)) })
	r.race(5)
	r.wantAtMost(1.5, unwatched)
	peak := crowded.client.PeakRSS() / mb
	r.want(peak < 64, "memory under 64 MB (%d MB)", peak)
}

func viewersJob(s *site, n int) (*testbed.Client, float64) {
	w := s.watched()
	return w.client, timed(func() { w.floodViewers(n, mb) })
}
