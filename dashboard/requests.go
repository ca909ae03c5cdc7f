package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"
)

const (
	stopTimeout = 30 * time.Second
	// maxStops is how many stops one socket can have under way.
	maxStops = 64
)

type request struct {
	Type   string `json:"type"`
	ID     string `json:"id"`
	Secret string `json:"secret"`
	Lines  int    `json:"lines"`
}

func (s *Server) takeRequests(ctx context.Context, conn *websocket.Conn) error {
	var stops errgroup.Group
	stops.SetLimit(maxStops)
	defer stops.Wait() //nolint:errcheck // Its errors are those of the socket.
	for {
		_, data, err := conn.Read(ctx)
		if err != nil {
			return err
		}
		// The decoder's error could quote a secret, so it goes nowhere.
		var r request
		if json.Unmarshal(data, &r) != nil {
			return hangUp(conn, websocket.StatusInvalidFramePayloadData, "not a JSON request")
		}
		switch r.Type {
		case "stop":
			// A host may be slow to confirm, and an answer must not wait behind it.
			stops.Go(func() error { return report(ctx, conn, r.ID, s.stopJob(r.ID)) })
		case "forget":
			err = s.forget(r.ID)
		case "history":
			err = s.entries.history.SetLines(r.Lines)
			s.entries.notify()
		case "answer":
			err = s.pool.Person.Answer(r.ID, r.Secret)
		case "decline":
			s.pool.Person.Decline(r.ID)
		default:
			return hangUp(conn, websocket.StatusPolicyViolation, "unknown request type")
		}
		if err := report(ctx, conn, r.ID, err); err != nil {
			return err
		}
	}
}

// report tells the page of a request's failure, if there was one.
func report(ctx context.Context, conn *websocket.Conn, id string, failure error) error {
	if failure == nil {
		return nil
	}
	return send(ctx, conn, map[string]string{"type": "error", "id": id, "message": failure.Error()})
}

// stopJob carries on if the page is closed meanwhile.
func (s *Server) stopJob(id string) error {
	ctx, cancel := context.WithTimeout(s.closing, stopTimeout)
	defer cancel()
	for _, job := range s.unfinishedJobs() {
		if job.ID == id {
			return job.Cancel(ctx, true)
		}
	}
	return errors.New("that job has already ended")
}

func (s *Server) forget(id string) error {
	kind, name, _ := strings.Cut(id, "/")
	if kind == sessionEntry {
		if err := s.pool.Forget(name); err != nil {
			return err
		}
	} else if host := s.entries.hosts()[name]; kind != hostEntry || host == nil {
		return fmt.Errorf("%q is not in the list", id)
	} else if s.pool.Connected(host) {
		return fmt.Errorf("%s is still connected", name)
	}
	s.entries.remove(key{kind, name})
	s.entries.notify()
	return nil
}
