package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// liveMasterTimeout is how long the person's master has to show that its link still works.
const liveMasterTimeout = 5 * time.Second

// joinLiveMaster returns a connection through the person's ControlMaster, or nil if none works.
func joinLiveMaster(ctx context.Context, h *hosts.Host) *Client {
	ctx, cancel := context.WithTimeout(ctx, min(h.ConnectTimeout, liveMasterTimeout))
	defer cancel()
	c, err := joinMaster(ctx, h, h.ControlPath, RouteLiveMaster)
	if err != nil {
		return nil
	}
	// After a laptop's sleep a master is often still there while its connection is not.
	keep := context.AfterFunc(ctx, func() { _ = c.Close() })
	if err := c.Ping(); !keep() || err != nil {
		_ = c.Close()
		return nil
	}
	return c
}

func joinMaster(ctx context.Context, h *hosts.Host, socket, route string) (*Client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	l := newLink(conn)
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	mux, channels, requests, err := ssh.NewControlClientConn(l)
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	// The master itself serves the agent.
	return &Client{Client: ssh.NewClient(mux, channels, requests), Route: route, link: l, env: environment(h), forwardAgent: h.ForwardAgent != ""}, nil
}

// startMaster lets OpenSSH log in, for the reason given, and connects through it.
func (a *attempt) startMaster(reason string) (*Client, error) {
	h := a.host
	if _, err := exec.LookPath("ssh"); err != nil || runtime.GOOS == "windows" {
		return nil, &NetworkError{Host: h, lasting: true, Cause: reason + " needs an OpenSSH client with ControlMaster, and there is none here",
			Cure: "Install one (on Windows, run sshmcp under WSL), or use an ordinary key through the agent"}
	}
	p, err := a.listenForPrompts()
	if err != nil {
		return nil, fmt.Errorf("%s: no socket for OpenSSH can be made (%w). Set TMPDIR to a writable directory", h.Name, err)
	}
	defer p.close() //nolint:errcheck // matters only on failure, where it is read
	socket := filepath.Join(p.dir, "mux")
	master, err := start(exec.Command("ssh", a.masterArgs(socket)...), p)
	if err != nil {
		return nil, fmt.Errorf("%s: ssh cannot be started: %w", h.Name, err)
	}
	a.allowLogin() // ssh applies the connect timeout itself
	// The socket appears once the login has succeeded.
	for pause := time.Millisecond; ; pause = min(pause+time.Millisecond/4, 50*time.Millisecond) {
		if c, err := joinMaster(a.ctx, h, socket, RouteOpenSSH); err == nil {
			c.OneTime = a.wasOneTime()
			c.link.onClose(master.stop)
			return c, nil
		}
		select {
		case <-time.After(pause):
			continue
		case <-master.exited:
		case <-a.ctx.Done():
		}
		master.stop()
		if refusal := p.close(); refusal != nil {
			return nil, refusal
		}
		return nil, a.explainMaster(reason, master.stderr.String())
	}
}

func (a *attempt) masterArgs(socket string) []string {
	args := []string{"-N", "-T", "-S", strings.ReplaceAll(socket, "%", "%%")}
	if a.configFile != "" {
		args = append(args, "-F", a.configFile)
	}
	for _, option := range []string{
		"ControlMaster=yes", "ControlPersist=no", "ClearAllForwardings=yes", "RemoteCommand=none", "PermitLocalCommand=no",
		"ForwardX11=no", "Tunnel=no", "LogLevel=ERROR", "NumberOfPasswordPrompts=1", "FingerprintHash=sha256", "VisualHostKey=no",
		"IgnoreUnknown=*", "ForkAfterAuthentication=no", // which older versions lack
		fmt.Sprintf("ConnectTimeout=%.0f", a.host.ConnectTimeout.Seconds()),
	} {
		args = append(args, "-o", option)
	}
	return append(args, a.host.Args...)
}

var (
	loginRefused = regexp.MustCompile(`Permission denied \(|Too many authentication failures`)
	keyRefused   = regexp.MustCompile(`Host key verification failed|REVOKED HOST KEY|revoked by file`)
	fingerprints = regexp.MustCompile(`SHA256:[A-Za-z0-9+/]+`)
)

// explainMaster sorts what ssh said on giving up into this package's errors.
func (a *attempt) explainMaster(reason, stderr string) error {
	h, said := a.host, oneLine(stderr)
	if cause := context.Cause(a.ctx); cause != nil {
		if _, late := errors.AsType[timeUp](cause); !late {
			return cause
		}
		said = strings.TrimSpace(said + " timed out: " + cause.Error())
	}
	cure := fmt.Sprintf("Run \"ssh -v %s\" to see more", h.Name)
	switch {
	case keyRefused.MatchString(stderr):
		e := &HostKeyError{Host: h, Fingerprint: fingerprints.FindString(stderr), Cure: cure}
		e.Cause = fmt.Sprintf("OpenSSH refuses the host key %s (%s)", e.Fingerprint, said)
		return e
	case loginRefused.MatchString(stderr):
		a.forgetPasswords()
		return &LoginError{Host: h, Cause: "it was refused", Tried: []string{"by OpenSSH, for " + reason, said}, Cure: cure}
	}
	return &NetworkError{Host: h, Cause: fmt.Sprintf("OpenSSH, used for %s, could not connect (%s)", reason, said), Cure: cure,
		lasting: strings.Contains(stderr, "Unable to negotiate")}
}
