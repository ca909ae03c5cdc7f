package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// handshake connects and logs in with Go's own SSH, through jump if that is not nil.
func (a *attempt) handshake(jump *Client) (*Client, error) {
	h := a.host
	keys, err := a.newKeyCheck()
	if err != nil {
		return nil, err
	}
	login := &login{attempt: a, keys: keys}
	defer login.close()
	config, err := login.config()
	if err != nil {
		return nil, err
	}
	var proxy *child
	if h.ProxyCommand != "" {
		if proxy, login.wire, err = a.startProxy(); err != nil {
			return nil, err
		}
		defer proxy.prompts.close() //nolint:errcheck // matters only on failure, where it is read
	} else if login.wire, err = a.connect(jump); err != nil {
		if a.ctx.Err() != nil {
			err = context.Cause(a.ctx)
		}
		return nil, unreachable(h, err)
	}
	w := login.wire
	keep := context.AfterFunc(a.ctx, func() { _ = w.Close() })
	conn, channels, requests, err := ssh.NewClientConn(w, h.Address(), config)
	if err != nil {
		keep()
		return nil, login.explain(err, proxy)
	}
	c := &Client{Client: ssh.NewClient(conn, channels, requests), OneTime: a.wasOneTime(), Route: RouteNative, wire: w, env: environment(h)}
	if !keep() {
		return nil, login.explain(context.Cause(a.ctx), proxy)
	}
	if c.forwardAgent = h.ForwardAgent != "" && !keys.doubted.Load(); c.forwardAgent {
		go serveAgent(c.HandleChannelOpen("auth-agent@openssh.com"), h.ForwardAgent)
	}
	return c, nil
}

func (a *attempt) connect(jump *Client) (*wire, error) {
	if jump != nil {
		conn, err := jump.DialContext(a.ctx, "tcp", a.host.Address())
		if err != nil {
			return nil, err
		}
		return newWire(detach(conn, conn)), nil
	}
	conn, err := new(net.Dialer).DialContext(a.ctx, a.host.Network, a.host.Address())
	if errors.As(err, new(*net.DNSError)) {
		// A static build cannot use the system's other sources of names, such as mDNS, as ssh does.
		listed, _ := exec.CommandContext(a.ctx, "getent", "ahosts", "--", a.host.HostName).Output() // If it fails, err stands.
		for line := range strings.Lines(string(listed)) {
			if words := strings.Fields(line); len(words) > 1 && words[1] == "STREAM" && err != nil {
				conn, err = new(net.Dialer).DialContext(a.ctx, a.host.Network, net.JoinHostPort(words[0], fmt.Sprint(a.host.Port)))
			}
		}
	}
	if err != nil {
		return nil, err
	}
	return newWire(conn), nil
}

func (l *login) config() (*ssh.ClientConfig, error) {
	h, good, weak := l.host, ssh.SupportedAlgorithms(), ssh.InsecureAlgorithms()
	config := &ssh.ClientConfig{
		User: h.User,
		Config: ssh.Config{
			Ciphers:      allowed(h.Ciphers, good.Ciphers, weak.Ciphers),
			KeyExchanges: allowed(h.KeyExchanges, append(good.KeyExchanges, "curve25519-sha256@libssh.org"), weak.KeyExchanges),
			MACs:         allowed(h.MACs, good.MACs, weak.MACs),
		},
		HostKeyAlgorithms: l.keys.prefer(allowed(h.HostKeyAlgorithms, good.HostKeys, weak.HostKeys)),
		HostKeyCallback:   l.keys.check,
		AuthCallback:      l.next,
		BannerCallback:    func(text string) error { l.hear(text); return nil },
	}
	// Key exchanges go in ssh's order, in which the post-quantum and the quick ones lead.
	slices.SortStableFunc(config.KeyExchanges, func(a, b string) int { return slices.Index(h.KeyExchanges, a) - slices.Index(h.KeyExchanges, b) })
	// The ssh package would take an empty list to mean its defaults.
	if min(len(config.Ciphers), len(config.KeyExchanges), len(config.MACs), len(config.HostKeyAlgorithms)) == 0 {
		return nil, beyondGoError("the configured algorithms")
	}
	return config, nil
}

// allowed returns those of Go's algorithms that the config permits, in Go's order, which
// has the ciphers that are fastest here first. Weak ones need to be named.
func allowed(configured, good, weak []string) []string {
	if configured == nil {
		return good
	}
	return slices.DeleteFunc(slices.Concat(good, weak), func(name string) bool { return !slices.Contains(configured, name) })
}

// explain turns a failed handshake into one of this package's errors.
func (l *login) explain(err error, proxy *child) error {
	if e, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return beyondGoError("the server's choice of " + e.What)
	}
	if verdict := l.keys.verdict.Load(); verdict != nil && *verdict != nil {
		return *verdict
	}
	h := l.host
	e := &NetworkError{Host: h, beforeLogin: !l.started, Cure: "Check that this is an SSH port, and that the server is not overloaded or blocking this address"}
	late, timedOut := errors.AsType[timeoutError](context.Cause(l.ctx))
	switch {
	case timedOut && l.keys.verdict.Load() != nil:
		e.Cause, e.Cure = fmt.Sprintf("the login at %s timed out: %v", h.Address(), late), "Check the server's load and its log"
	case timedOut:
		e.Cause = fmt.Sprintf("the SSH handshake with %s timed out: %v", h.Address(), late)
	case l.verdict != nil:
		return l.verdict
	case l.started && strings.Contains(err.Error(), "ssh: disconnect"):
		return l.cutOff(err)
	default:
		e.Cause = fmt.Sprintf("the connection to %s ended before the login did (%s)", h.Address(),
			oneLine(strings.TrimPrefix(err.Error(), "ssh: handshake failed: ")))
	}
	if l.banner != "" {
		e.Cause += fmt.Sprintf("; the server said %q", l.banner)
	}
	if proxy != nil {
		if refusal := proxy.prompts.close(); refusal != nil {
			return refusal
		}
		e.Cure = "Check its ProxyCommand"
		if said := oneLine(proxy.stderr.String()); said != "" {
			e.Cause += fmt.Sprintf("; the ProxyCommand said %q", said)
			e.lasting = loginRefused.MatchString(said) || keyRefused.MatchString(said)
		}
		if e.lasting {
			l.forgetPasswords()
		}
	}
	return e
}
