package testbed

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func echoRelay(t *testing.T, roundTrip time.Duration) *Relay {
	t.Helper()
	listener, port := listen(t)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return NewRelay(t, Host{Hostname: loopback, Port: port}, roundTrip)
}

func dial(t *testing.T, r *Relay) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", r.Addr())
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func ping(conn net.Conn, wait time.Duration) error {
	_, _ = conn.Write([]byte("x"))
	_ = conn.SetReadDeadline(time.Now().Add(wait))
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestRelayDelaysAndKeepsEveryByte(t *testing.T) {
	t.Parallel()
	const roundTrip = 20 * time.Millisecond
	r := echoRelay(t, roundTrip)
	conn := dial(t, r)
	for range 5 {
		start := time.Now()
		check(t, ping(conn, patience))
		took := time.Since(start)
		t.Log(took)
		if took < roundTrip {
			t.Errorf("a round trip took only %v", took)
		}
	}
	sent, got := make([]byte, 8<<20), make([]byte, 8<<20)
	_, _ = rand.Read(sent)
	go func() { _, _ = conn.Write(sent) }()
	_, err := io.ReadFull(conn, got)
	check(t, err)
	if up, down := r.Bytes(); !bytes.Equal(got, sent) || up != 8<<20+5 || down != up {
		t.Errorf("equal: %v, counted %d up and %d down", bytes.Equal(got, sent), up, down)
	}
}

func TestRelayFaults(t *testing.T) {
	t.Parallel()
	r := echoRelay(t, 0)
	first := dial(t, r)
	check(t, ping(first, patience))

	r.Freeze()
	if err := ping(first, 50*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a frozen connection gave %v", err)
	}
	check(t, ping(dial(t, r), patience))
	r.Thaw()
	check(t, ping(first, patience))

	r.Cut()
	Eventually(t, "both connections close", func() bool { return r.Open() == 0 })

	r.Refuse(true)
	if ping(dial(t, r), patience) == nil {
		t.Error("a refused connection works")
	}
	r.Refuse(false)

	before, _ := r.Bytes()
	r.CutAfter(3)
	last := dial(t, r)
	_, _ = last.Write([]byte("12345"))
	_, _ = io.ReadAll(last)
	if up, _ := r.Bytes(); up-before != 3 || r.Accepted() != 4 {
		t.Errorf("%d bytes passed, want 3; %d connections, want 4", up-before, r.Accepted())
	}
}
