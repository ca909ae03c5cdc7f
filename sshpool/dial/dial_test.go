package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/integration/testbed"
	"github.com/sshmcp/sshmcp/sshpool/ask"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

func TestMain(m *testing.M) {
	ActAsAskpass()
	goleak.VerifyTestMain(m)
}

// setUp writes a config for entries, and resolves the first.
func setUp(t *testing.T, entries ...testbed.Host) (*Dialer, *hosts.Host) {
	t.Helper()
	file := testbed.WriteConfig(t, testbed.TempDir(t), "Host *\nIdentityAgent none\n", entries...)
	h, err := hosts.NewConfig(file).Resolve(t.Context(), entries[0].Alias)
	if err != nil {
		t.Fatal(err)
	}
	return New(ask.New(""), file), h
}

func connect(t *testing.T, d *Dialer, h *hosts.Host) *Client {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c, err := d.Dial(ctx, h, Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// startPersonsMaster runs ssh -M for h, and returns a channel that closes when it exits.
func startPersonsMaster(t *testing.T, d *Dialer, h *hosts.Host) <-chan struct{} {
	t.Helper()
	master := exec.Command(testbed.Need(t, "ssh"), "-F", d.configFile, "-MN", h.Name)
	if err := master.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() { _ = master.Wait(); close(exited) }()
	t.Cleanup(func() { _ = master.Process.Kill(); <-exited })
	testbed.Eventually(t, "the master listens", func() bool { _, err := os.Stat(h.ControlPath); return err == nil })
	return exited
}

func TestEachRouteClosesOnAFrozenLink(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]string{"direct": RouteNative, "jump": RouteNative, "proxy": RouteNative, "own": RouteOpenSSH, "live": RouteLiveMaster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, testbed.Options{ViaOpenSSH: name == "own"})
			relay := testbed.NewRelay(t, server.Host, 0)
			dir := testbed.TempDir(t)
			gate := relay.As("gate")
			d, h := setUp(t, map[string]testbed.Host{
				"direct": relay.Host, "own": relay.Host, "jump": server.With("ProxyJump gate"), "live": relay.With("ControlPath " + dir + "/mux"),
				"proxy": server.With("ProxyCommand ssh -F " + testbed.WriteConfig(t, dir, "", gate) + " -W %h:%p gate"),
			}[name], gate)
			if name == "live" {
				startPersonsMaster(t, d, h)
			}
			c := connect(t, d, h)
			if c.Route != route && !testbed.ViaOpenSSH() {
				t.Errorf("the route is %s", c.Route)
			}
			for range 2 { // without a session, and with one
				before := c.Heard()
				if err := c.Ping(); err != nil || !c.Heard().After(before) {
					t.Fatalf("Ping gave %v", err)
				}
				if _, err := c.NewSession(); err != nil {
					t.Fatal(err)
				}
			}
			relay.Freeze()
			closing := time.AfterFunc(200*time.Millisecond, func() { _ = c.Close() })
			if err := c.Ping(); err == nil || closing.Stop() {
				t.Errorf("Ping over a frozen link gave %v before Close", err)
			}
			_ = c.Wait()
			if relay.Thaw(); name != "live" {
				testbed.Eventually(t, "the connection is gone", func() bool { return relay.Open() == 0 })
			}
		})
	}
}

func TestThePersonsMasterOutlivesUs(t *testing.T) {
	t.Parallel()
	for name, refusable := range map[string]func(*Client, *testbed.Relay) error{
		"session": func(c *Client, _ *testbed.Relay) error {
			_, _ = c.NewSession()
			_, err := c.NewSession()
			return err
		},
		"forward": func(c *Client, _ *testbed.Relay) error {
			_, err := c.Dial("tcp", fmt.Sprint("127.0.0.1:", testbed.FreePort(t)))
			return err
		},
		"unanswered": func(c *Client, relay *testbed.Relay) error {
			relay.Freeze()
			defer relay.Thaw()
			time.AfterFunc(200*time.Millisecond, func() { _ = c.Close() })
			_, err := c.NewSession()
			time.Sleep(200 * time.Millisecond)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, testbed.Options{Config: []string{"MaxSessions 1"}})
			relay := testbed.NewRelay(t, server.Host, 0)
			d, h := setUp(t, relay.With("ControlPath "+testbed.TempDir(t)+"/mux"))
			exited := startPersonsMaster(t, d, h)
			c := connect(t, d, h)
			if err := refusable(c, relay); err == nil || c.Route != RouteLiveMaster {
				t.Fatalf("no refusal over %s", c.Route)
			}
			_ = c.Close()
			testbed.Eventually(t, "the master has its session back", func() bool {
				next := joinLiveMaster(t.Context(), h)
				return next != nil && next.Close() == nil
			})
			select {
			case <-exited:
				t.Error("the master exited")
			case <-time.After(200 * time.Millisecond):
			}
		})
	}
}

func TestAFrozenMasterIsPassedOver(t *testing.T) {
	t.Parallel()
	relay := testbed.NewRelay(t, testbed.Start(t, testbed.Options{}).Host, 0)
	d, h := setUp(t, relay.With("ControlPath "+testbed.TempDir(t)+"/mux"))
	startPersonsMaster(t, d, h)
	relay.Freeze()
	if c := connect(t, d, h); c.Route == RouteLiveMaster {
		t.Error("it joined a master that does not answer")
	}
}

func TestHandshakesToOneAddressAreBounded(t *testing.T) {
	t.Parallel()
	var now, most atomic.Int32
	mock := testbed.StartMock(t, testbed.MockOptions{Configure: func(config *ssh.ServerConfig) {
		config.NoClientAuth = true
		config.NoClientAuthCallback = func(ssh.ConnMetadata) (*ssh.Permissions, error) {
			if n := now.Add(1); n > most.Load() {
				most.Store(n)
			}
			time.Sleep(50 * time.Millisecond)
			now.Add(-1)
			return &ssh.Permissions{}, nil
		}
	}})
	d, h := setUp(t, mock.Host)
	var dials sync.WaitGroup
	for range 40 {
		dials.Go(func() {
			if c, err := d.Dial(t.Context(), h, Options{}); err != nil {
				t.Error(err)
			} else {
				_ = c.Close()
			}
		})
	}
	if dials.Wait(); most.Load() > maxHandshakes || most.Load() < 2 {
		t.Errorf("%d handshakes ran at once", most.Load())
	}
}

func TestTheClockStopsForThePerson(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := New(ask.New(""), "")
		a, err := d.begin(t.Context(), &hosts.Host{ConnectTimeout: 300 * time.Millisecond})
		if err != nil {
			t.Fatal(err)
		}
		defer a.end()
		time.AfterFunc(600*time.Millisecond, func() {
			testbed.Eventually(t, "a question is answered", func() bool {
				qs, _ := d.person.Open()
				return len(qs) == 1 && d.person.Answer(qs[0].ID, "123") == nil
			})
		})
		if got, err := a.answer(a.ctx, "Code:", false); got != "123" || err != nil || !a.wasOneTime() {
			t.Errorf("got %q, %v", got, err)
		}
		<-a.ctx.Done()
		if _, ok := errors.AsType[timeoutError](context.Cause(a.ctx)); !ok {
			t.Errorf("it ended with %v", context.Cause(a.ctx))
		}
	})
}

func TestWhatIsTransient(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Config: []string{"AllowTcpForwarding no"}})
	down, stranger, unknown := server.Host, server.Host, server.Host
	down.Port, stranger.KeyFile, unknown.HostKeys = testbed.FreePort(t), "", nil
	dropping := testbed.NewRelay(t, server.Host, 0)
	dropping.Refuse(true)
	for _, c := range []struct {
		entries   []testbed.Host
		text      string
		transient bool
	}{
		{[]testbed.Host{down}, "connection refused", true},
		{[]testbed.Host{dropping.Host}, "ended before the login did", true},
		{[]testbed.Host{server.With("ProxyJump gate"), down.As("gate")}, "web1: jump host gate: connection refused", true},
		{[]testbed.Host{server.With("ProxyCommand sh -c 'echo no route >&2'")}, "no route", true},
		{[]testbed.Host{server.With("ProxyJump gate"), server.As("gate")}, "AllowTcpForwarding", false},
		{[]testbed.Host{stranger}, "login as", false},
		{[]testbed.Host{unknown}, "is unknown", false},
	} {
		d, h := setUp(t, c.entries...)
		if _, err := d.Dial(t.Context(), h, Options{}); err == nil || !strings.Contains(err.Error(), c.text) || Transient(err) != c.transient {
			t.Errorf("want %q and transient %v, got %v", c.text, c.transient, err)
		}
	}
}

func TestAnUnknownNamePointsToTheList(t *testing.T) {
	err := unreachable(&hosts.Host{Name: "Wbe", HostName: "wbe"}, &net.OpError{Err: &net.DNSError{IsNotFound: true}})
	if text := err.Error(); !strings.Contains(text, "neither an alias") || !strings.Contains(text, "ssh_list_hosts") || Transient(err) {
		t.Error(err)
	}
}

func TestAConnectThatTakesTooLongSaysSo(t *testing.T) {
	err := unreachable(&hosts.Host{Name: "web", HostName: "web", Port: 22}, timeoutError(time.Second))
	if !strings.Contains(err.Error(), "web:22 timed out: no answer in 1s") || !Transient(err) {
		t.Error(err)
	}
}

func TestOnlyPasswordsAreRemembered(t *testing.T) {
	for prompt, want := range map[string]bool{
		"(me@[web]:2200) Password:": true, "me@web's password:": true, "(me@web) Password for me@CORP:": true,
		"(me@web) One-time password:": false, "(me@web) Verification code:": false, "(me@web) New password:": false, "(me@web) Password + OTP:": false,
	} {
		if passwordPrompt.MatchString(prompt) != want {
			t.Errorf("%q: want %v", prompt, want)
		}
	}
}

// It runs alone: another test's fork could hold the new script open, and Linux would refuse to run it.
func TestAnOldSSHGetsNoRememberedSecret(t *testing.T) {
	d := New(ask.New(testbed.WriteFile(t, t.TempDir()+"/askpass", "#!/bin/sh\nprintf x >>\"$0.count\"; cat \"$0.count\"", 0o700)), "")
	for i, want := range []string{"x", "x", "xx"} {
		a, err := d.begin(t.Context(), &hosts.Host{ConnectTimeout: time.Minute, OldSSH: i == 2})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := (&prompts{attempt: a}).reply(a.ctx, prompt{Text: "Enter passphrase for key '/k': "}); got != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
		a.end()
	}
}

func TestABurstOfDialsFitsMaxStartups(t *testing.T) {
	t.Parallel()
	if testbed.ViaOpenSSH() {
		t.Skip("too many processes")
	}
	d, h := setUp(t, testbed.Start(t, testbed.Options{}).Host)
	var dials sync.WaitGroup
	for range 200 {
		dials.Go(func() {
			c, err := d.Dial(t.Context(), h, Options{})
			if err == nil {
				err = errors.Join(c.Ping(), c.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	dials.Wait()
}
