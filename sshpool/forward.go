package sshpool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/link"
)

// maxForwards bounds the open forwards.
const maxForwards = 1000

// Forward makes an address that a host can reach available on local loopback.
// Each connection to it goes over the host's connection of that moment, so it
// survives a reconnect.
type Forward struct {
	Remote     *Remote
	Far, Local string

	stop    context.CancelFunc
	done    chan struct{}
	trouble atomic.Pointer[error] // of the last connection
}

// Trouble says why the last connection could not be passed on, if it could not.
func (f *Forward) Trouble() error { return *f.trouble.Load() }

// Forward opens a forward, or returns the one that is open already. A port of 0
// picks a free one.
func (p *Pool) Forward(ctx context.Context, remote *Remote, far string, port int) (*Forward, error) {
	if _, err := remote.link.Conn(ctx); err != nil {
		return nil, err
	}
	// A debugger takes only one connection. So far itself is tried only if the server
	// has rules for its host, which shows when it forbids a port where nothing can listen.
	if remote.forbids(ctx, far[:strings.LastIndexByte(far, ':')]+":0") && remote.forbids(ctx, far) {
		return nil, fmt.Errorf("%s cannot reach %s. Its server forbids port forwarding (AllowTcpForwarding, PermitOpen)", remote.Host.Alias, far)
	}
	local := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, open := range p.forwards {
		if open.Remote == remote && open.Far == far && (port == 0 || open.Local == local) {
			return open, nil
		}
	}
	if len(p.forwards) >= maxForwards || p.closing {
		return nil, fmt.Errorf("%d forwards are open, which is the limit. Close some", len(p.forwards))
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", local)
	if err != nil {
		return nil, fmt.Errorf("%w. Leave local_port out to get a free one", err)
	}
	life, stop := context.WithCancel(p.ctx)
	forward := &Forward{Remote: remote, Far: far, Local: listener.Addr().String(), stop: stop, done: make(chan struct{})}
	forward.trouble.Store(new(error))
	p.forwards = append(p.forwards, forward)
	useAllThreads(true)
	p.running.Go(func() { forward.serve(life, listener) })
	return forward, nil
}

// Forwards returns the open forwards.
func (p *Pool) Forwards() []*Forward {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.forwards)
}

// Close frees the local port and ends the connections through it.
func (f *Forward) Close() {
	f.stop()
	<-f.done
	p := f.Remote.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forwards = slices.DeleteFunc(p.forwards, func(open *Forward) bool { return open == f })
}

func (f *Forward) serve(ctx context.Context, listener net.Listener) {
	defer close(f.done)
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		near, err := listener.Accept()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			slog.Warn("a forward could not accept a connection", "local", f.Local, "error", err)
			sleep(ctx, settleLimit)
			continue
		}
		go f.carry(ctx, near)
	}
}

func (f *Forward) carry(ctx context.Context, near net.Conn) {
	defer near.Close()
	far, release, err := f.Remote.dialThrough(ctx, f.Far)
	if f.trouble.Store(&err); err != nil {
		slog.Info("a forward could not connect", "local", f.Local, "error", err)
		return
	}
	defer release()
	closeBoth := func() { _, _ = near.Close(), far.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	var copying sync.WaitGroup
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		copying.Go(func() {
			_, err := io.CopyBuffer(struct{ io.Writer }{ends[0]}, struct{ io.Reader }{ends[1]}, make([]byte, 64<<10))
			if half, ok := ends[0].(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
				closeBoth()
			}
		})
	}
	copying.Wait()
}

// dialThrough opens a connection from the host to an address that it can reach.
func (r *Remote) dialThrough(ctx context.Context, address string) (_ net.Conn, release func(), _ error) {
	for tries := 0; ; tries++ {
		conn, err := r.link.Conn(ctx)
		if err != nil {
			return nil, nil, err
		}
		stop := conn.Expect(link.Prompt)
		far, err := conn.DialContext(ctx, "tcp", address)
		stop()
		if err == nil {
			return far, conn.Tie(), nil
		}
		if tries > 0 || errors.As(err, new(*ssh.OpenChannelError)) || !conn.Died() {
			return nil, nil, fmt.Errorf("%s cannot reach %s: %w", r.Host.Alias, address, err)
		}
	}
}

func (r *Remote) forbids(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second/2) // A refusal comes at once, but a firewall says nothing.
	defer cancel()
	conn, release, err := r.dialThrough(ctx, address)
	if err == nil {
		_ = conn.Close()
		release()
	}
	refusal, _ := errors.AsType[*ssh.OpenChannelError](err)
	return refusal != nil && refusal.Reason == ssh.Prohibited
}
