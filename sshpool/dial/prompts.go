package dial

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/ask"
)

// promptSocket tells a copy of this program that ssh has started it as askpass, and where to ask.
const promptSocket = "SSHMCP_PROMPT_SOCKET"

type prompt struct{ Text, Kind string }

// ActAsAskpass must be the first call in main. If an ssh of ours started this process to ask a
// question, it passes that to the sshmcp that waits for the login, prints the answer and exits.
func ActAsAskpass() {
	socket := os.Getenv(promptSocket)
	if socket == "" || len(os.Args) != 2 {
		return
	}
	var answer []byte
	conn, err := net.Dial("unix", socket)
	if err != nil || json.NewEncoder(conn).Encode(prompt{os.Args[1], os.Getenv("SSH_ASKPASS_PROMPT")}) != nil ||
		json.NewDecoder(conn).Decode(&answer) != nil {
		os.Exit(1)
	}
	fmt.Printf("%s\n", answer)
	os.Exit(0)
}

// prompts takes the questions of a child's ssh to the person, for the length of one login.
type prompts struct {
	*attempt
	dir     string // private to this account
	program string
	// close stops listening and removes dir. It returns why a question went unanswered, if one did.
	close func() error

	refusalMu sync.Mutex // guards refusal
	refusal   error
}

func (a *attempt) listenForPrompts() (*prompts, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	parent := os.TempDir()
	if len(parent) > 55 && os.PathSeparator == '/' {
		parent = "/tmp" // a socket's path has at most 104 bytes, of which ssh needs 17 for a suffix
	}
	dir, err := os.MkdirTemp(parent, "sshmcp")
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", filepath.Join(dir, "ask"))
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	p := &prompts{attempt: a, dir: dir, program: program}
	ctx, cancel := context.WithCancel(a.ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { p.serve(ctx, conn) })
		}
	})
	p.close = sync.OnceValue(func() error {
		cancel()
		_ = listener.Close()
		serving.Wait()
		_ = os.RemoveAll(dir)
		return p.refusal
	})
	return p, nil
}

func (p *prompts) environment() []string {
	return append(os.Environ(), "SSH_ASKPASS="+p.program, "SSH_ASKPASS_REQUIRE=force", promptSocket+"="+filepath.Join(p.dir, "ask"))
}

func (p *prompts) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	keepOpen := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer keepOpen()
	var q prompt
	if json.NewDecoder(conn).Decode(&q) != nil {
		return
	}
	if q.Kind == "none" { // a notice to touch a key, which ssh ends when that is done
		p.markOneTime()
		defer p.pause()()
		p.notify(oneLine(q.Text))
		defer p.notify("")
		_, _ = conn.Read(make([]byte, 1))
		return
	}
	answer, err := p.reply(ctx, q)
	if err == nil {
		_ = json.NewEncoder(conn).Encode([]byte(answer))
	} else if ctx.Err() == nil {
		p.refusalMu.Lock()
		p.refusal = cmp.Or(p.refusal, err)
		p.refusalMu.Unlock()
		// Left to go on, ssh would send an empty password, which counts as a wrong one.
		// So it gets no answer until it has been stopped, along with its askpass.
		keepOpen()
		p.cancel(err)
		_ = conn.SetReadDeadline(time.Now().Add(time.Second)) // It fails only on a closed socket.
		_, _ = io.Copy(io.Discard, conn)
	}
}

// Since 8.5, ssh puts "(user@host)" before a server's own prompts, so a server cannot imitate these.
var (
	hostKeyPrompt    = regexp.MustCompile(`(?s)^The authenticity of host '(\S+).*?\n(\S+) key fingerprint is:? (\S+?)\.?\r?\n`)
	passphrasePrompt = regexp.MustCompile(`^Enter passphrase for (?:key )?['"]?(.*?)['"]?: *$`)
)

func (p *prompts) reply(ctx context.Context, q prompt) (answer string, err error) {
	if m := hostKeyPrompt.FindStringSubmatch(q.Text); m != nil {
		return p.vouch(m[1], m[2], m[3])
	}
	defer p.pause()()
	switch m := passphrasePrompt.FindStringSubmatch(q.Text); {
	case q.Kind == "confirm" || !strings.HasPrefix(q.Text, "(") && strings.Contains(q.Text, "(yes/no"):
		var agreed bool
		if agreed, err = p.person.Confirm(ctx, q.Text); err == nil && !agreed {
			err = ask.ErrDeclined
		}
		answer = "yes"
	case p.host.OldSSH: // any server on the way could ask for a remembered secret by imitating its prompt
		p.markOneTime()
		fallthrough
	case p.asksAgain(strings.TrimSpace(q.Text)):
		answer, err = p.person.Secret(ctx, ask.Question{Host: p.host.Name, Server: p.host.Address(), Prompt: q.Text})
	case m != nil:
		answer, err = p.remembered(ctx, passphraseQuestion(p.host.Name, m[1]))
	default:
		answer, err = p.answer(ctx, strings.TrimSpace(q.Text), false)
	}
	if err != nil {
		return "", &LoginError{Host: p.host, Cause: err.Error(), Tried: []string{"ssh asked: " + oneLine(q.Text)}, Cure: "Call again when the person is ready"}
	}
	return answer, nil
}

// vouch answers ssh's question about an unknown host key. Given the fingerprint, ssh files the key itself.
func (p *prompts) vouch(name, keyType, fingerprint string) (string, error) {
	d, key := p.Dialer, approval{name, fingerprint}
	if _, ok := d.approved.Load(key); ok {
		return fingerprint, nil
	}
	hop := p.host
	for hop != nil && knownName(hop) != name {
		hop = hop.Jump
	}
	if hop == nil { // a host that only the ProxyCommand knows of
		gateway := *p.host
		gateway.HostName, gateway.Port = name, 22
		if host, port, err := net.SplitHostPort(name); err == nil {
			gateway.HostName = host
			_, _ = fmt.Sscan(port, &gateway.Port)
		}
		hop = &gateway
	}
	return "", &UnknownHostError{Host: hop, KeyType: keyType, Fingerprint: fingerprint, trust: func() error {
		d.approved.Store(key, true)
		if len(hop.UserKnownHosts) > 0 {
			_ = appendLine(hop.UserKnownHosts[0], "") // ssh 9.2 would join its entry to an unfinished last line
		}
		return nil
	}}
}
