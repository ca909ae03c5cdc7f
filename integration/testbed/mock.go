package testbed

import (
	"bytes"
	"context"
	"errors"
	"net"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
)

// MockOptions describe an odd host. A request with no handler is refused. A
// handler returns the exit status, or a negative number to send none.
type MockOptions struct {
	Version   string // such as "SSH-2.0-OpenSSH_for_Windows_9.5"
	Exec      func(*MockSession) int
	Shell     func(*MockSession) int
	Subsystem func(*MockSession) int
	NoPTY     bool

	// KeyboardInteractive and Password each replace the login by key.
	KeyboardInteractive func(ssh.KeyboardInteractiveChallenge) bool
	Password            func(string) bool
	// Configure has the last word on the server's settings.
	Configure func(*ssh.ServerConfig)
}

// A MockSession is a session channel whose program has been asked for.
type MockSession struct {
	ssh.Channel
	Command string          // or the subsystem's name
	PTY     bool            // a terminal was asked for
	Conn    ssh.Conn        // to close the whole connection
	Done    <-chan struct{} // closed with the channel; a handler that stalls waits on this
}

// A Mock is an SSH server inside the test's process.
type Mock struct {
	Host

	options MockOptions
	wg      sync.WaitGroup

	mu       sync.Mutex // guards requests
	requests []string
}

// StartMock starts a mock server.
func StartMock(t TB, options MockOptions) *Mock {
	t.Helper()
	dir := TempDir(t)
	listener, port := listen(t)
	m := &Mock{options: options}
	m.Host = Host{Alias: DefaultAlias, Hostname: loopback, Port: port, User: "tester", KeyFile: filepath.Join(dir, "id")}
	config := options.serverConfig(NewKey(t, "ed25519", m.KeyFile).PublicKey())
	hostKey := NewKey(t, "ed25519", filepath.Join(dir, "host"))
	config.AddHostKey(hostKey)
	m.HostKeys = []ssh.PublicKey{hostKey.PublicKey()}

	ctx, cancel := context.WithCancel(context.Background())
	m.wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			m.wg.Go(func() { m.serve(conn, config) })
		}
	})
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		m.wg.Wait()
	})
	return m
}

func (o MockOptions) serverConfig(userKey ssh.PublicKey) *ssh.ServerConfig {
	verdict := func(ok bool) (*ssh.Permissions, error) {
		if !ok {
			return nil, errors.New("refused")
		}
		return &ssh.Permissions{}, nil
	}
	config := &ssh.ServerConfig{ServerVersion: o.Version}
	if o.KeyboardInteractive != nil {
		config.KeyboardInteractiveCallback = func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			return verdict(o.KeyboardInteractive(ask))
		}
	}
	if o.Password != nil {
		config.PasswordCallback = func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			return verdict(o.Password(string(password)))
		}
	}
	if o.KeyboardInteractive == nil && o.Password == nil {
		config.PublicKeyCallback = func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			return verdict(bytes.Equal(key.Marshal(), userKey.Marshal()))
		}
	}
	if o.Configure != nil {
		o.Configure(config)
	}
	return config
}

// Requests lists what clients have asked to run, refused or not: "exec TEXT",
// "shell" or "subsystem NAME".
func (m *Mock) Requests() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *Mock) serve(raw net.Conn, config *ssh.ServerConfig) {
	conn, channels, requests, err := ssh.NewServerConn(raw, config)
	if err != nil {
		return
	}
	m.wg.Go(func() { ssh.DiscardRequests(requests) })
	for open := range channels {
		if open.ChannelType() != "session" {
			_ = open.Reject(ssh.UnknownChannelType, "sessions only")
		} else if channel, requests, err := open.Accept(); err == nil {
			m.wg.Go(func() { m.session(MockSession{Channel: channel, Conn: conn}, requests) })
		}
	}
}

func (m *Mock) session(s MockSession, requests <-chan *ssh.Request) {
	done := make(chan struct{})
	defer close(done)
	s.Done = done
	handlers := map[string]func(*MockSession) int{"exec": m.options.Exec, "shell": m.options.Shell, "subsystem": m.options.Subsystem}
	for request := range requests {
		handler, starts := handlers[request.Type]
		if !starts {
			s.PTY = s.PTY || request.Type == "pty-req" && !m.options.NoPTY
			_ = request.Reply(request.Type == "pty-req" && s.PTY, nil)
			continue
		}
		var payload struct{ Text string }
		entry := request.Type
		if ssh.Unmarshal(request.Payload, &payload) == nil {
			entry += " " + payload.Text
		}
		m.mu.Lock()
		m.requests = append(m.requests, entry)
		m.mu.Unlock()
		_ = request.Reply(handler != nil, nil)
		if handler != nil {
			started := s
			started.Command = payload.Text
			m.wg.Go(func() { started.run(handler) })
		}
	}
}

// run sends no EOF, which would race with any writer that the handler has left.
func (s *MockSession) run(handler func(*MockSession) int) {
	defer s.Close()
	if status := handler(s); status >= 0 {
		_, _ = s.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
	}
}
