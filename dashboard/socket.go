package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"golang.org/x/sync/errgroup"
)

const (
	// maxViewers counts WebSockets, of which a page has two.
	maxViewers   = 500
	writeTimeout = 30 * time.Second
	// farewell is how long a viewer can delay the exit.
	farewell = 50 * time.Millisecond
)

// A task reads from or writes to a socket until it fails or its context ends.
type task func(context.Context, *websocket.Conn) error

// serveSocket upgrades a request, and runs tasks until the first of them returns.
func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request, tasks ...task) {
	if !s.admit() {
		message := fmt.Sprintf("The dashboard has its limit of %d viewers. Close some of its tabs.", maxViewers)
		http.Error(w, message, http.StatusServiceUnavailable)
		return
	}
	defer s.running.Done()
	defer s.viewers.Add(-1)

	// refuseForeign has checked the Origin.
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"sshmcp"}, InsecureSkipVerify: true})
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // It is closed either way.

	// Ending a read's context drops the connection, so the close frame goes first.
	ctx, drop := context.WithCancel(context.Background())
	defer drop()
	group, ctx := errgroup.WithContext(ctx)
	for _, run := range tasks {
		group.Go(func() error { return run(ctx, conn) })
	}
	select {
	case <-s.closing.Done():
		defer time.AfterFunc(farewell, drop).Stop()
		_ = conn.Close(websocket.StatusGoingAway, "sshmcp is exiting")
	case <-ctx.Done():
	}
	_ = group.Wait()
}

func (s *Server) admit() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Err() != nil || s.viewers.Load() == maxViewers {
		return false
	}
	s.viewers.Add(1)
	s.running.Add(1)
	return true
}

func send(ctx context.Context, conn *websocket.Conn, message any) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return wsjson.Write(ctx, conn, message)
}

// hangUp closes a socket, and returns an error that ends its other tasks.
func hangUp(conn *websocket.Conn, code websocket.StatusCode, reason string) error {
	_ = conn.Close(code, reason)
	return websocket.CloseError{Code: code, Reason: reason}
}

// await rests, and then waits for either of two events, of which one may be nil.
func await(ctx context.Context, rest time.Duration, event, other <-chan struct{}) error {
	select {
	case <-time.After(rest):
	case <-ctx.Done():
	}
	select {
	case <-event:
	case <-other:
	case <-ctx.Done():
	}
	return ctx.Err()
}
