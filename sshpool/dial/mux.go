package dial

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// maxSharedChannels leaves the person some of the ten sessions that sshd allows by default.
const maxSharedChannels = 6

// muxConn is a connection through an OpenSSH master, in its proxy mode.
type muxConn struct {
	ssh.Conn
	socket string
	shared bool // the master is the person's

	mu       sync.Mutex // guards what follows
	channels map[ssh.Channel]bool
	opening  int  // channels that the server has not answered for yet
	refused  bool // it has refused one
}

// joinMaster connects through the master at socket, which also serves any forwarded agent.
func joinMaster(ctx context.Context, h *hosts.Host, socket, route string) (*Client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	m := &muxConn{socket: socket, shared: route == RouteLiveMaster, channels: map[ssh.Channel]bool{}}
	if m.shared {
		conn = m.parting(conn)
	}
	w := newWire(conn)
	defer context.AfterFunc(ctx, func() { _ = w.Close() })()
	proxied, channels, requests, err := ssh.NewControlClientConn(w)
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	m.Conn = proxied
	return &Client{Client: ssh.NewClient(m, channels, requests), Route: route, wire: w, env: environment(h), forwardAgent: h.ForwardAgent != ""}, nil
}

func (m *muxConn) OpenChannel(kind string, data []byte) (ssh.Channel, <-chan *ssh.Request, error) {
	if m.shared && kind == "direct-tcpip" {
		return m.forward(data)
	}
	m.mu.Lock()
	if m.shared && len(m.channels)+m.opening >= maxSharedChannels {
		m.mu.Unlock()
		return nil, nil, &ssh.OpenChannelError{Reason: ssh.ResourceShortage, Message: "the rest of the ControlMaster's sessions are left to the person"}
	}
	m.opening++
	m.mu.Unlock()
	ch, requests, err := m.Conn.OpenChannel(kind, data)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.opening--
	if err != nil {
		m.refused = m.refused || isRefusal(err)
		return nil, nil, err
	}
	m.channels[ch] = true
	relayed := make(chan *ssh.Request)
	go func() {
		defer close(relayed)
		for request := range requests {
			relayed <- request
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.channels, ch)
	}()
	return ch, relayed, nil
}

func (m *muxConn) open() []ssh.Channel {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.channels))
}

// SendRequest sends a global request on a channel, since a master hangs up on a global one.
// Only a keepalive means the same there, and nothing here sends another.
func (m *muxConn) SendRequest(name string, wantReply bool, payload []byte) (bool, []byte, error) {
	for _, ch := range m.open() {
		if ok, err := ch.SendRequest(name, wantReply, payload); !errors.Is(err, io.EOF) {
			return ok, nil, err
		}
	}
	ch, requests, err := m.OpenChannel("session", nil)
	if err == nil {
		go ssh.DiscardRequests(requests)
		err = ch.Close()
	} else if isRefusal(err) {
		err = nil
	}
	return false, nil, err
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*ssh.OpenChannelError](err)
	return ok
}
