// Package stdio serves MCP over standard input and output.
//
// It stands in for mcp-go's StdioServer, which (in v1.10.0) runs at most 100 calls
// at once and in any order, reads lines of any length, answers a call that was
// cancelled, can send progress after a reply, and cancels every call when the input
// ends, which would stop the commands that are meant to go on as tasks.
package stdio

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// lastReplies is how long calls may still answer once the input has ended.
const lastReplies = 40 * time.Millisecond

type admitKey struct{}

// Admit lets the next call in. A handler calls it once its own call has taken
// its place in any queue, so that calls keep the order in which they arrived.
func Admit(ctx context.Context) {
	if admit, ok := ctx.Value(admitKey{}).(func()); ok {
		admit()
	}
}

type envelope struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Result json.RawMessage `json:"result"`
	Params struct {
		RequestID json.RawMessage `json:"requestId"`
	} `json:"params"`
}

type request struct {
	ctx     context.Context
	id      json.RawMessage
	line    []byte
	ordered bool // later requests wait until it is admitted
}

type loop struct {
	mcp     *server.MCPServer
	session *session
	calls   sync.WaitGroup

	mu      sync.Mutex // guards cancels
	cancels map[string]context.CancelFunc
}

// Serve returns when the input ends, the output fails or ctx is done. It does
// not cancel the calls in flight then, as their work is meant to go on.
func Serve(ctx context.Context, mcpServer *server.MCPServer, in io.Reader, out io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	l := &loop{mcp: mcpServer, session: newSession(ctx), cancels: map[string]context.CancelFunc{}}
	if err := mcpServer.RegisterSession(ctx, l.session); err != nil {
		return err
	}
	// A blocked read or write cannot be interrupted, so these two may end only with the process.
	go func() {
		defer stop()
		l.session.write(out)
	}()
	go func() {
		defer stop()
		l.read(mcpServer.WithContext(context.WithoutCancel(ctx), l.session), in)
		time.AfterFunc(lastReplies, stop)
		l.calls.Wait()
	}()
	<-ctx.Done()
	return nil
}

func (l *loop) read(ctx context.Context, in io.Reader) {
	reader := bufio.NewReaderSize(in, 64<<10)
	var waiting []request
	for {
		line, tooLong, err := readLine(reader)
		if tooLong {
			l.session.send(mcp.NewJSONRPCError(mcp.NewRequestId(findID(line)), mcp.INVALID_REQUEST,
				fmt.Sprintf("the request is over the limit of %d MiB. Move large content with sftp_upload", MaxMessage>>20), nil))
		} else if next, ok := l.take(ctx, line); ok {
			waiting = append(waiting, next)
		}
		// A cancel that has arrived already must stop its call before that starts.
		if ahead, _ := reader.Peek(reader.Buffered()); bytes.IndexByte(ahead, '\n') >= 0 {
			continue
		}
		for _, next := range waiting {
			l.dispatch(next)
		}
		if waiting = nil; err != nil {
			return
		}
	}
}

// take deals with a cancel or an answer at once, and returns anything else.
func (l *loop) take(ctx context.Context, line []byte) (request, bool) {
	if len(bytes.TrimSpace(line)) == 0 {
		return request{}, false
	}
	var message envelope
	_ = json.Unmarshal(line, &message) // mcp-go reports what is malformed.
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case message.Method == string(mcp.MethodNotificationCancelled):
		if cancel := l.cancels[string(message.Params.RequestID)]; cancel != nil {
			cancel()
		}
		return request{}, false
	case message.Method == "" && l.session.answer(message.ID, message.Result):
		return request{}, false
	case message.ID == nil || l.cancels[string(message.ID)] != nil:
		return request{ctx: ctx, line: line}, true
	}
	ctx, l.cancels[string(message.ID)] = context.WithCancel(ctx)
	ordered := message.Method == string(mcp.MethodToolsCall) || message.Method == string(mcp.MethodInitialize)
	return request{ctx: ctx, id: message.ID, line: line, ordered: ordered}, true
}

// dispatch handles a request in a goroutine of its own, and returns when it is admitted.
func (l *loop) dispatch(next request) {
	admitted := make(chan struct{})
	admit := sync.OnceFunc(func() { close(admitted) })
	if !next.ordered {
		admit()
	}
	l.calls.Go(func() {
		defer admit()
		var response mcp.JSONRPCMessage
		if next.ctx.Err() == nil {
			response = l.mcp.HandleMessage(context.WithValue(next.ctx, admitKey{}, admit), next.line)
		}
		wanted := next.ctx.Err() == nil
		l.mu.Lock()
		if cancel := l.cancels[string(next.id)]; cancel != nil {
			cancel()
			delete(l.cancels, string(next.id))
		}
		l.mu.Unlock()
		if admit(); response != nil && wanted {
			l.session.send(response)
		}
	})
	<-admitted
}
