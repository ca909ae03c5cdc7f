package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Peer returns a further client, with its own MCP session, of the same
// "sshmcp serve".
func (c *Client) Peer(modern bool) *Client {
	c.t.Helper()
	peer := &Client{c.instance, newSession(modern), c.t}
	c.t.Cleanup(peer.session.close)
	peer.greet()
	return peer
}

// SessionID returns the Mcp-Session-Id that the server gave, if any.
func (c *Client) SessionID() string {
	id, _ := c.id.Load().(string)
	return id
}

var errStreamEnded = errors.New("the HTTP response ended without a reply")

// post sends one message and receives all that its response holds. Its error
// stands for the reply in case there was none.
func (c *Client) post(ctx context.Context, m Args, line []byte) error {
	c.note("> ", line)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+"/mcp", bytes.NewReader(line))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+c.Bearer)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	if c.modern {
		req.Header.Set("Mcp-Protocol-Version", modernVersion)
		req.Header.Set("Mcp-Method", fmt.Sprint(m["method"]))
		if params, _ := m["params"].(Args); params["name"] != nil {
			req.Header.Set("Mcp-Name", fmt.Sprint(params["name"]))
		}
	} else if id := c.SessionID(); id != "" {
		req.Header.Set("Mcp-Protocol-Version", legacyVersion)
		req.Header.Set("Mcp-Session-Id", id)
	}
	resp, err := c.http.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if id := resp.Header.Get("Mcp-Session-Id"); id != "" {
		c.id.Store(id)
	}
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		return errors.Join(c.receiveEvents(resp.Body), errStreamEnded)
	}
	body, err := io.ReadAll(resp.Body)
	if err == nil && bytes.HasPrefix(body, []byte("{")) {
		c.receive(bytes.TrimSpace(body))
	}
	return errors.Join(err, fmt.Errorf("HTTP %s: %.200s", resp.Status, body))
}

func (c *Client) receiveEvents(stream io.Reader) error {
	_, err := io.Copy(&lineWriter{line: func(line []byte) {
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok && len(bytes.TrimSpace(data)) > 0 {
			c.receive(bytes.TrimSpace(data))
		}
	}}, stream)
	return err
}
