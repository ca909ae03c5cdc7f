package dial

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"
)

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
	master, err := startChild(exec.Command("ssh", a.masterArgs(socket)...), p)
	if err != nil {
		return nil, fmt.Errorf("%s: ssh cannot be started: %w", h.Name, err)
	}
	a.allowLogin() // ssh applies the connect timeout itself
	// The socket appears once the login has succeeded.
	for pause := time.Millisecond; ; pause = min(pause+time.Millisecond/4, 50*time.Millisecond) {
		if c, err := joinMaster(a.ctx, h, socket, RouteOpenSSH); err == nil {
			c.OneTime = a.wasOneTime()
			c.wire.onClose(master.stop)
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
	notReached   = regexp.MustCompile(`kex_exchange_identification|banner exchange|open failed|forwarding failed`)
	fingerprints = regexp.MustCompile(`SHA256:[A-Za-z0-9+/]+`)
)

// explainMaster sorts what ssh said on giving up into this package's errors.
func (a *attempt) explainMaster(reason, stderr string) error {
	h, said := a.host, oneLine(stderr)
	if cause := context.Cause(a.ctx); cause != nil {
		if _, late := errors.AsType[timeoutError](cause); !late {
			return cause
		}
		said = strings.TrimSpace(said + " timed out: " + cause.Error())
	}
	cure := fmt.Sprintf("Run \"ssh -v %s\" to see more", h.Name)
	switch {
	case keyRefused.MatchString(stderr):
		if at := strings.Index(stderr, "Offending "); at >= 0 {
			said = oneLine(stderr[at:]) // without the long warning before it
		}
		return &HostKeyError{Host: h, Cause: fmt.Sprintf("OpenSSH refuses the host key %s (%s)", fingerprints.FindString(stderr), said), Cure: cure}
	case loginRefused.MatchString(stderr):
		a.forgetPasswords()
		return &LoginError{Host: h, Cause: "it was refused", Tried: []string{"by OpenSSH, for " + reason, said}, Cure: cure}
	}
	return &NetworkError{Host: h, Cause: fmt.Sprintf("OpenSSH, used for %s, could not connect (%s)", reason, said), Cure: cure,
		lasting: strings.Contains(stderr, "Unable to negotiate"), beforeLogin: notReached.MatchString(stderr)}
}
