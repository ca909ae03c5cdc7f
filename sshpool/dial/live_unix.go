//go:build !windows

package dial

// The person's own ControlMaster needs care. When a client of its proxy mode leaves while the
// server has refused one of that client's channels, or not yet answered for one, the master
// exits ("chan_send_close2: no remote_id"; OpenSSH 9.2 and 10.5), and the person's terminals
// with it. So what is likely to be refused goes by the requests that ssh itself sends a master
// (PROTOCOL.mux), and when the harm is done all the same, the socket is kept from closing.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

const (
	// liveMasterTimeout is how long the person's master has to show that its link still works.
	liveMasterTimeout = 5 * time.Second

	muxHello, muxVersion = 1, 4
	muxNewSession        = 0x10000002
	muxNewForward        = 0x10000008
	muxOpened            = 0x80000006
)

// joinLiveMaster returns a connection through the person's ControlMaster, or nil if none works.
func joinLiveMaster(ctx context.Context, h *hosts.Host) *Client {
	ctx, cancel := context.WithTimeout(ctx, min(h.ConnectTimeout, liveMasterTimeout))
	defer cancel()
	// A master may be full, or have outlived its connection in a laptop's sleep.
	// A session for a subsystem that does not exist finds out, and starts nothing.
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	defer null.Close()
	probe, err := askMaster(ctx, h.ControlPath, muxNewSession, struct {
		TTY, X11, Agent, Subsystem, Escape uint32
		Term, Command                      string
	}{Subsystem: 1, Command: "sshmcp-probe"}, null, null, null)
	if err != nil {
		return nil
	}
	// Left early, the session would keep its slot a while, and complain on the person's terminal.
	defer probe.Close()
	context.AfterFunc(ctx, func() { _ = probe.Close() })
	_, _ = io.Copy(io.Discard, probe)
	c, _ := joinMaster(ctx, h, h.ControlPath, RouteLiveMaster)
	return c
}

// askMaster has the master open a channel and join it to files. It lasts until the result is closed.
// The ssh package speaks only the proxy mode of a master.
func askMaster(ctx context.Context, socket string, kind uint32, request any, files ...*os.File) (_ net.Conn, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	defer func() {
		if err != nil {
			_ = conn.Close()
		}
	}()
	type header struct {
		Kind, ID uint32
		Rest     []byte `ssh:"rest"`
	}
	frame := func(h header) []byte { return ssh.Marshal(struct{ Packet []byte }{ssh.Marshal(h)}) }
	reserved := make([]byte, 4)
	if _, err := conn.Write(slices.Concat(
		frame(header{Kind: muxHello, ID: muxVersion}),
		frame(header{Kind: kind, Rest: slices.Concat(reserved, ssh.Marshal(request))}),
	)); err != nil {
		return nil, err
	}
	for _, file := range files {
		if _, _, err := conn.(*net.UnixConn).WriteMsgUnix([]byte{0}, syscall.UnixRights(int(file.Fd())), nil); err != nil {
			return nil, err
		}
	}
	reply := header{Kind: muxHello}
	for reply.Kind == muxHello {
		var size uint32
		if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
			return nil, err
		}
		packet, err := io.ReadAll(io.LimitReader(conn, int64(size)))
		if err := errors.Join(err, ssh.Unmarshal(packet, &reply)); err != nil {
			return nil, err
		}
	}
	if reply.Kind != muxOpened {
		return nil, &ssh.OpenChannelError{Reason: ssh.ConnectionFailed, Message: string(reply.Rest[min(4, len(reply.Rest)):])}
	}
	return conn, nil
}

// forward opens a direct-tcpip channel as ssh -W does. The attempt ends when the master does.
func (m *muxConn) forward(data []byte) (ssh.Channel, <-chan *ssh.Request, error) {
	var open struct {
		Host   string
		Port   uint32
		Origin []byte `ssh:"rest"`
	}
	if err := ssh.Unmarshal(data, &open); err != nil {
		return nil, nil, err
	}
	open.Origin = nil
	// The master gets a pipe each way: closing one is then an end of file, which on a socket it is not.
	theirInput, input, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer theirInput.Close()
	output, theirOutput, err := os.Pipe()
	if err != nil {
		return nil, nil, errors.Join(err, input.Close())
	}
	defer theirOutput.Close()
	control, err := askMaster(context.Background(), m.socket, muxNewForward, open, theirInput, theirOutput)
	if err != nil {
		_, _ = input.Close(), output.Close()
		return nil, nil, err
	}
	requests := make(chan *ssh.Request)
	close(requests)
	return &pipedChannel{input, output, control}, requests, nil
}

// pipedChannel is a forwarded connection that the master copies to and from.
type pipedChannel struct {
	input, output *os.File
	control       net.Conn
}

func (c *pipedChannel) Read(p []byte) (int, error)                     { return c.output.Read(p) }
func (c *pipedChannel) Write(p []byte) (int, error)                    { return c.input.Write(p) }
func (c *pipedChannel) CloseWrite() error                              { return c.input.Close() }
func (c *pipedChannel) SendRequest(string, bool, []byte) (bool, error) { return false, nil }
func (c *pipedChannel) Stderr() io.ReadWriter                          { return new(bytes.Buffer) }

func (c *pipedChannel) Close() error {
	_, _ = c.input.Close(), c.output.Close()
	return c.control.Close()
}

// partingConn is the socket to the person's master. Its Close does the master no harm.
type partingConn struct {
	*net.UnixConn
	mux *muxConn
}

func (m *muxConn) parting(conn net.Conn) net.Conn { return partingConn{conn.(*net.UnixConn), m} }

func (c partingConn) Close() error {
	defer c.UnixConn.Close()
	m := c.mux
	m.mu.Lock()
	refused, opening := m.refused, m.opening
	m.mu.Unlock()
	hold := "exec cat" // until the master ends
	if !refused {
		if opening == 0 {
			return nil
		}
		hold = "dd bs=1 count=1; exec sleep 3" // until the server's answer is in
	}
	_ = c.SetWriteDeadline(time.Now().Add(grace))
	for _, ch := range m.open() {
		_ = ch.Close()
	}
	socket, err := c.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	_ = c.UnixConn.Close()
	if err := syscall.SetNonblock(int(socket.Fd()), false); err != nil {
		return err
	}
	cmd := exec.Command("/bin/sh", "-c", "("+hold+") <&3 &")
	cmd.ExtraFiles, cmd.Dir, cmd.SysProcAttr = []*os.File{socket}, "/", &syscall.SysProcAttr{Setsid: true}
	return cmd.Run()
}
