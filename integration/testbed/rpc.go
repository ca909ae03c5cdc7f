package testbed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	legacyVersion = "2025-11-25"
	modernVersion = "2026-07-28"
)

// Args are a tool's arguments, or any other JSON object.
type Args = map[string]any

// An RPCError is a JSON-RPC error, as opposed to a reply with isError.
type RPCError struct {
	Code    int
	Message string
}

func (e *RPCError) Error() string { return fmt.Sprintf("JSON-RPC error %d: %s", e.Code, e.Message) }

// ErrExited is the outcome of a request whose process ended before it replied.
var ErrExited = errors.New("sshmcp exited")

type message struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *RPCError
}

// A session is one client's side of the protocol.
type session struct {
	// Greeting is the result of initialize or server/discover.
	Greeting json.RawMessage

	modern   bool
	lastID   atomic.Int64
	requests sync.Map // ID to *request, until it is answered
	ctx      context.Context
	cancel   context.CancelFunc
	wg       sync.WaitGroup
	http     http.Transport
	id       atomic.Value // string: the Mcp-Session-Id
}

type request struct {
	id      int64
	outcome chan outcome
	hangUp  context.CancelFunc
	notify  func(Progress)
	sent    time.Time
}

type outcome struct {
	result json.RawMessage
	err    error
	at     time.Time
}

func newSession(modern bool) *session {
	s := &session{modern: modern}
	s.http.MaxIdleConnsPerHost = 16
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *session) close() {
	s.cancel()
	s.wg.Wait()
	s.http.CloseIdleConnections()
}

func (c *Client) capabilities() Args {
	if c.config.Elicit == nil {
		return Args{}
	}
	return Args{"elicitation": Args{"form": Args{}}}
}

func clientInfo() Args { return Args{"name": "testbed", "version": "1"} }

func (c *Client) greet() {
	c.t.Helper()
	var err error
	if c.modern {
		c.Greeting, err = c.Request("server/discover", nil)
	} else if c.Greeting, err = c.Request("initialize", Args{
		"protocolVersion": legacyVersion, "capabilities": c.capabilities(), "clientInfo": clientInfo(),
	}); err == nil {
		c.Notify("notifications/initialized", Args{})
	}
	check(c.t, err)
}

// Request sends any request, such as "tools/list", and returns its result.
func (c *Client) Request(method string, params Args) (json.RawMessage, error) {
	o := c.await(c.request(method, params, nil))
	return o.result, o.err
}

// Notify sends a notification.
func (c *Client) Notify(method string, params Args) {
	c.send(c.ctx, Args{"method": method, "params": params}, nil)
}

// SendLine writes any text and a newline to the standard input of the process.
func (c *Client) SendLine(line string) {
	c.note("> ", []byte(line))
	// A process that has gone is reported to whoever awaits a reply.
	_, _ = c.stdin.Write([]byte(line + "\n"))
}

func (c *Client) request(method string, params Args, notify func(Progress)) *request {
	ctx, hangUp := context.WithCancel(c.ctx)
	r := &request{id: c.lastID.Add(1), outcome: make(chan outcome, 1), hangUp: hangUp, notify: notify}
	full, meta := Args{}, Args{}
	maps.Copy(full, params)
	if notify != nil {
		meta["progressToken"] = r.id
	}
	if c.modern {
		meta["io.modelcontextprotocol/protocolVersion"] = modernVersion
		meta["io.modelcontextprotocol/clientInfo"] = clientInfo()
		meta["io.modelcontextprotocol/clientCapabilities"] = c.capabilities()
	}
	if len(meta) > 0 {
		full["_meta"] = meta
	}
	c.requests.Store(fmt.Sprint(r.id), r)
	c.send(ctx, Args{"id": r.id, "method": method, "params": full}, r)
	return r
}

// send sends a message. r is nil unless the message is a request.
func (c *Client) send(ctx context.Context, m Args, r *request) {
	m["jsonrpc"] = "2.0"
	line, err := json.Marshal(m)
	if r != nil {
		r.sent = time.Now()
	}
	switch {
	case err != nil:
		c.t.Errorf("testbed: %v", err)
	case !c.config.HTTP:
		c.SendLine(string(line))
	case r == nil:
		_ = c.post(ctx, m, line) // no reply is owed
	default:
		c.wg.Go(func() {
			defer r.hangUp()
			err := c.post(ctx, m, line)
			c.settle(fmt.Sprint(r.id), outcome{err: err})
		})
	}
}

func (c *Client) settle(id string, o outcome) {
	if r, ok := c.requests.LoadAndDelete(id); ok {
		r.(*request).outcome <- o
	}
}

func (c *Client) await(r *request) outcome {
	if !c.config.HTTP {
		defer r.hangUp()
	}
	select {
	case o := <-r.outcome:
		return o
	case <-c.exited:
		c.settle(fmt.Sprint(r.id), outcome{err: fmt.Errorf("%w: %s", ErrExited, tail(c.Stderr(), 1000))})
	case <-time.After(patience):
		c.settle(fmt.Sprint(r.id), outcome{err: fmt.Errorf("no reply in %v", patience)})
	}
	return <-r.outcome
}

func (c *Client) note(direction string, line []byte) {
	if !c.config.Unrecorded {
		fmt.Fprintf(&c.traffic, "%s%s\n", direction, line)
	}
}

func (c *Client) receive(line []byte) {
	at := time.Now()
	c.note("< ", line)
	var m message
	if err := json.Unmarshal(line, &m); err != nil {
		c.t.Errorf("the server sent something that is no protocol message: %.200q", line)
		return
	}
	switch {
	case m.Error != nil:
		c.settle(string(m.ID), outcome{err: m.Error, at: at})
	case m.Method == "":
		c.settle(string(m.ID), outcome{result: m.Result, at: at})
	case m.Method == "notifications/progress":
		var p struct {
			Progress      float64
			Total         float64
			Message       string
			ProgressToken json.RawMessage
		}
		_ = json.Unmarshal(m.Params, &p) // a bad token matches no request
		if r, ok := c.requests.Load(string(p.ProgressToken)); ok && r.(*request).notify != nil {
			r.(*request).notify(Progress{p.Progress, p.Total, p.Message})
		}
	case m.ID != nil:
		c.wg.Go(func() {
			if answer, err := c.elicit(m); err != nil {
				c.send(c.ctx, Args{"id": m.ID, "error": Args{"code": -32601, "message": err.Error()}}, nil)
			} else if answer.Action != "" {
				c.send(c.ctx, Args{"id": m.ID, "result": answer}, nil)
			}
		})
	}
}
