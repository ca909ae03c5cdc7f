package dashboard

import (
	"bytes"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/coder/websocket"

	"github.com/sshmcp/sshmcp/dashboard/history"
	"github.com/sshmcp/sshmcp/sshpool"
)

// A viewer rests after each message, for longer after a large one. That gathers
// small writes, and keeps the cost of a flood to what a person could follow.
const (
	restPerMessage = 10 * time.Millisecond
	restPerByte    = time.Microsecond
	restPerLine    = 20 * time.Microsecond // A terminal is slower to scroll than to print.
)

type outputMessage struct {
	Next    int64                     `json:"next"`
	Skipped int64                     `json:"skipped"`
	Jobs    map[string]*history.Label `json:"jobs"`
	Records []outputRecord            `json:"records"`
}

type outputRecord struct {
	Job  string       `json:"job"`
	Type history.Type `json:"type"`
	Data []byte       `json:"data"`
	MS   int64        `json:"ms,omitempty"`
}

func (s *Server) serveOutput(w http.ResponseWriter, r *http.Request) {
	e := s.findEntry(key{r.PathValue("kind"), r.PathValue("name")})
	if e == nil {
		http.Error(w, "No session or host has this name.", http.StatusNotFound)
		return
	}
	offset, err := strconv.ParseInt(r.URL.Query().Get("from"), 10, 64)
	if err != nil {
		offset = -1
	}
	s.serveSocket(w, r,
		func(ctx context.Context, conn *websocket.Conn) error { return sendOutput(ctx, conn, e, offset) },
		func(ctx context.Context, _ *websocket.Conn) error { return s.watchJobs(ctx, e) },
		func(ctx context.Context, conn *websocket.Conn) error {
			if _, _, err := conn.Read(ctx); err != nil {
				return err
			}
			return hangUp(conn, websocket.StatusPolicyViolation, "this socket takes no requests")
		})
}

// findEntry also finds a session in which nothing has run yet.
func (s *Server) findEntry(k key) *entry {
	for _, session := range s.pool.Sessions() {
		if k == (key{sessionEntry, session.Name}) {
			return s.entries.open(k, session.Host)
		}
	}
	return s.entries.find(k)
}

func sendOutput(ctx context.Context, conn *websocket.Conn, e *entry, offset int64) error {
	for {
		batch := e.feed.Read(offset)
		offset = batch.Next
		message := outputMessage{batch.Next, batch.Skipped, map[string]*history.Label{}, []outputRecord{}}
		rest := restPerMessage
		for _, r := range batch.Records {
			message.Jobs[r.Job.ID] = r.Job
			message.Records = append(message.Records, outputRecord{r.Job.ID, r.Type, r.Data, r.Took.Milliseconds()})
			rest += max(time.Duration(len(r.Data))*restPerByte, time.Duration(bytes.Count(r.Data, []byte("\n")))*restPerLine)
		}
		if err := send(ctx, conn, message); err != nil {
			return err
		}
		if err := await(ctx, rest, batch.More, e.alive.Done()); err != nil {
			return err
		} else if e.alive.Err() != nil {
			return hangUp(conn, websocket.StatusNormalClosure, "removed")
		}
	}
}

// watchJobs keeps the output of an entry's tasks coming while no call waits for it.
func (s *Server) watchJobs(ctx context.Context, e *entry) error {
	watched := map[*sshpool.Job]func(){}
	defer func() {
		for _, stop := range watched {
			stop()
		}
	}()
	for {
		changed := s.entries.changed()
		for _, job := range s.unfinishedJobs() {
			if keyOf(job) == e.key && watched[job] == nil {
				watched[job] = job.Watch()
			}
		}
		for job, stop := range watched {
			if job.Status().Final() {
				stop()
				delete(watched, job)
			}
		}
		if err := await(ctx, stateInterval, changed, nil); err != nil {
			return err
		}
	}
}
