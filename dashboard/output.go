package dashboard

import (
	"bytes"
	"context"
	"net/http"
	"slices"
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
		sleep(ctx, rest)
		select {
		case <-batch.More:
		case <-e.removed:
			return hangUp(conn, websocket.StatusNormalClosure, "removed")
		case <-ctx.Done():
			return ctx.Err()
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
		jobs := slices.DeleteFunc(s.unfinishedJobs(), func(job *sshpool.Job) bool { return keyOf(job) != e.key })
		before := watched
		watched = make(map[*sshpool.Job]func(), len(jobs))
		for _, job := range jobs {
			if watched[job] = before[job]; watched[job] == nil {
				watched[job] = job.Watch()
			}
			delete(before, job)
		}
		for _, stop := range before {
			stop()
		}
		sleep(ctx, stateInterval)
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
