// Package loopback is the SSH server that "sshmcp demo" talks to. It listens on
// loopback, accepts only a key made for this run, and runs commands as the
// current user in a temporary home. It has no SFTP and forwards no ports.
package loopback

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// Alias is the server's name, and its account's, in Server.ConfigFile.
const Alias = "demo"

const shell = "/bin/sh"

// A Server is a running SSH server.
type Server struct {
	ConfigFile string // an SSH config that reaches the server as Alias
	Home       string // where commands start

	dir      string
	listener net.Listener
	config   ssh.ServerConfig
	stop     context.CancelFunc
	wg       sync.WaitGroup
	conns    sync.Map // the open net.Conns, as keys
}

// Start starts a server. Close it to remove its files.
func Start() (*Server, error) {
	if _, err := exec.LookPath(shell); err != nil {
		return nil, fmt.Errorf("the embedded SSH server needs %s; on Windows, run it in WSL: %w", shell, err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the embedded SSH server: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{listener: listener, stop: stop}
	if err := s.writeFiles(); err != nil {
		return nil, errors.Join(fmt.Errorf("set up the embedded SSH server: %w", err), s.Close())
	}
	s.wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.conns.Store(conn, nil)
			s.wg.Go(func() { s.serve(ctx, conn) })
		}
	})
	return s, nil
}

// Cut breaks the open connections, as a failing network would. Commands go on,
// and new connections work.
func (s *Server) Cut() {
	for conn := range s.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}

// Close stops the server and the shells that it started, and removes its files.
// As with sshd, what those shells have detached lives on.
func (s *Server) Close() error {
	s.stop()
	err := s.listener.Close()
	s.wg.Wait()
	return errors.Join(err, os.RemoveAll(s.dir))
}

func newKey() (ssh.Signer, []byte, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, nil, err
	}
	signer, err := ssh.NewSignerFromKey(key)
	return signer, pem.EncodeToMemory(block), err
}

func (s *Server) writeFiles() error {
	hostKey, _, err := newKey()
	if err != nil {
		return err
	}
	userKey, userKeyPEM, err := newKey()
	if err != nil {
		return err
	}
	s.config.AddHostKey(hostKey)
	s.config.PublicKeyCallback = func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), userKey.PublicKey().Marshal()) {
			return nil, errors.New("not this run's key")
		}
		return &ssh.Permissions{}, nil
	}

	if s.dir, err = os.MkdirTemp("", "sshmcp-demo"); err != nil {
		return err
	}
	s.Home, s.ConfigFile = filepath.Join(s.dir, "home"), filepath.Join(s.dir, "config")
	keyFile, knownFile := filepath.Join(s.dir, "id_ed25519"), filepath.Join(s.dir, "known_hosts")
	addr := s.listener.Addr().(*net.TCPAddr)
	config := fmt.Appendf(nil, `Host %s
  HostName %s
  Port %d
  User %[1]s
  IdentityFile "%[4]s"
  IdentitiesOnly yes
  IdentityAgent none
  UserKnownHostsFile "%[5]s"
`, Alias, addr.IP, addr.Port, keyFile, knownFile)
	return errors.Join(
		os.Mkdir(s.Home, 0o700),
		os.WriteFile(keyFile, userKeyPEM, 0o600),
		os.WriteFile(knownFile, []byte(knownhosts.Line([]string{addr.String()}, hostKey.PublicKey())+"\n"), 0o600),
		os.WriteFile(s.ConfigFile, config, 0o600),
	)
}

func (s *Server) serve(ctx context.Context, conn net.Conn) {
	defer s.conns.Delete(conn)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, channels, requests, err := ssh.NewServerConn(conn, &s.config)
	if err != nil {
		return
	}
	// A refusal answers a keepalive, here as in sshd.
	s.wg.Go(func() { ssh.DiscardRequests(requests) })
	for open := range channels {
		if open.ChannelType() == "session" {
			s.wg.Go(func() { s.session(ctx, open) })
		} else {
			_ = open.Reject(ssh.UnknownChannelType, "unknown channel type")
		}
	}
}
