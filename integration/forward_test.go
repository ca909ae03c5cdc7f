package integration

import (
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// echoServer answers each connection with what it read, once its input has ended.
func echoServer(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			// A connection that a frozen link has caught never ends, and must not hold up the next.
			go func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { conn.Close() })()
				data, _ := io.ReadAll(conn)
				_, _ = conn.Write(data)
			}()
		}
	}()
	return listener.Addr().String()
}

func echoes(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(90 * time.Second))
	sent := bytes.Repeat([]byte("0123456789"), 400_000)
	_, _ = conn.Write(sent)
	_ = conn.(*net.TCPConn).CloseWrite()
	got, _ := io.ReadAll(conn)
	return bytes.Equal(got, sent)
}

func TestForwardSurvivesAReconnect(t *testing.T) {
	t.Parallel()
	link := testbed.NewRelay(t, testbed.Start(t, testbed.Options{}).Host, 0)
	closed := testbed.Start(t, testbed.Options{Config: []string{"AllowTcpForwarding no"}})
	narrow := testbed.Start(t, testbed.Options{Config: []string{"PermitOpen localhost:* 127.0.0.1:1"}})
	c := testbed.Connect(t, link.Host, closed.As("closed"), narrow.As("narrow"))
	args := testbed.Args{"host": link.Alias, "remote": echoServer(t)}
	local := strings.Fields(c.Call("ssh_forward", args).WantMatch(`^127\.0\.0\.1:\d+ `).Text)[0]
	c.Call("ssh_forward", args).Want(local)
	for name, fault := range map[string]func(){"nothing": func() {}, "a cut": link.Cut, "a freeze": link.Freeze} {
		if fault(); !echoes(local) {
			t.Errorf("the forward does not work after %s", name)
		}
	}
	c.Call("ssh_list_sessions", nil).Want("forward", local)
	_, port, _ := net.SplitHostPort(local)
	c.Call("ssh_forward", testbed.Args{"host": link.Alias, "remote": echoServer(t), "local_port": port}).WantError("in use")
	c.Call("ssh_forward", testbed.Args{"host": link.Alias, "remote": "db"}).WantError("host:port")
	c.Call("ssh_forward", testbed.Args{"host": "closed", "remote": args["remote"]}).WantError("forbids")
	c.Call("ssh_forward", testbed.Args{"host": "narrow", "remote": args["remote"]}).WantError("forbids")
	c.Call("ssh_forward", testbed.Args{"host": "narrow", "remote": "127.0.0.1:1"}).Want("", "forwards to")

	args["close"] = true
	if c.Call("ssh_forward", args).Want("closed"); echoes(local) {
		t.Error("the port is still open")
	}
	c.Call("ssh_forward", args).WantError("no forward")
}

func TestAForwardLeavesItsTargetAloneUntilUsed(t *testing.T) {
	t.Parallel()
	debugger, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer debugger.Close()
	go func() {
		if conn, err := debugger.Accept(); err == nil {
			debugger.Close()
			_, _ = io.WriteString(conn, "hello")
			conn.Close()
		}
	}()
	c := testbed.Connect(t, testbed.Start(t, testbed.Options{}).Host)
	local := strings.Fields(c.Call("ssh_forward", testbed.Args{"host": "web1", "remote": debugger.Addr().String()}).Text)[0]
	for _, want := range []string{"hello", ""} {
		conn, err := net.Dial("tcp", local)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(conn); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
		conn.Close()
	}
	c.Call("ssh_list_sessions", nil).Want("forward", "its last connection failed", "refused")
}

func TestForwardsHaveALimit(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	var last testbed.Args
	for range 1000 {
		last = testbed.Args{"host": server.Alias, "remote": echoServer(t)}
		c.Call("ssh_forward", last).Want("", "127.0.0.1:")
	}
	extra := testbed.Args{"host": server.Alias, "remote": echoServer(t)}
	c.Call("ssh_forward", extra).WantError("1000 forwards", "Close some")
	last["close"] = true
	c.Call("ssh_forward", last).Want("closed")
	c.Call("ssh_forward", extra).Want("", "127.0.0.1:")
}
