package dial

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// maxRounds bounds the keyboard-interactive questions of one login.
const maxRounds = 20

// login chooses the methods of one native login, one step at a time, and notes what became of each.
type login struct {
	*attempt
	keys   *keyCheck
	wire   *wire
	agent  net.Conn
	banner string

	started  bool
	listed   bool
	queue    []*identity
	offered  *identity // in the step that just ended
	asked    bool      // whether that step took an answer from the person
	passed   int       // steps that succeeded, on a server that wants several
	used     []string  // methods that are not tried again
	rounds   int
	refused  []string // keys
	notes    []string
	fallback error // a beyondGoError, if OpenSSH could do more with the keys
	verdict  error // why the login was given up
}

func (l *login) close() {
	if l.agent != nil {
		_ = l.agent.Close()
	}
}

func (l *login) note(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

var callsToAct = regexp.MustCompile(`(?i)https?://|\b(approve|push(ed)?|phone|touch|tap|confirm)\b`)

// hear takes what a server says without asking, which may be where to approve the login.
func (l *login) hear(text string) {
	if l.banner = oneLine(text); callsToAct.MatchString(l.banner) {
		l.notify(l.banner)
	}
}

// next is called after each step that did not end the login.
func (l *login) next(state *ssh.ClientAuthContext) (method ssh.AuthMethod, err error) {
	if l.notify(""); l.wire.broken.Load() && l.verdict == nil {
		return nil, errors.New("the server hung up")
	}
	l.started = true
	if l.verdict == nil {
		l.verdict = l.review(len(state.PartialSuccessMethods))
	}
	if l.verdict == nil {
		method, l.verdict = l.choose(state.AllowedMethods)
	}
	return method, l.verdict
}

// review notes the outcome of the last step. A wrong answer ends the login, as servers ban for repeats.
func (l *login) review(passed int) error {
	id, asked, accepted := l.offered, l.asked, passed > l.passed
	l.offered, l.asked, l.passed = nil, false, passed
	switch {
	case accepted && id != nil:
		l.note("%s was accepted, but the server wants more", id.name)
	case accepted:
		l.note("the answer was accepted, but the server wants more")
	case id != nil:
		l.noteKey(id, id.err)
	case asked && l.forgetPasswords():
		return l.failure("the password or code was refused", "It has been forgotten; call again to have the person asked afresh")
	case asked:
		return l.failure("the answer was refused", "Call again to have the person asked afresh")
	}
	return nil
}

func (l *login) noteKey(id *identity, err error) {
	if err == nil {
		l.refused = append(l.refused, id.name)
	} else if beyond, ok := errors.AsType[beyondGoError](err); ok {
		l.fallback = beyond
	} else {
		l.note("%s was not used: %v", id.name, err)
	}
}

func (l *login) choose(offered []string) (ssh.AuthMethod, error) {
	h := l.host
	for _, name := range h.Methods {
		if !slices.Contains(offered, name) || slices.Contains(l.used, name) {
			continue
		}
		if name == "publickey" {
			if method := l.nextKey(); method != nil {
				return method, nil
			} else if l.fallback != nil {
				return nil, l.fallback
			}
			continue
		}
		l.used = append(l.used, name)
		switch {
		case name == "gssapi-with-mic":
			// Many configs turn this on for all hosts. Without a ticket, OpenSSH would fare no better.
			if exec.CommandContext(l.ctx, "klist", "-s").Run() == nil {
				return nil, beyondGoError("Kerberos")
			}
		case l.keys.doubted.Load():
			l.note("no %s login, as the host key has changed", name)
		case name == "password":
			return ssh.PasswordCallback(func() (string, error) { return l.ask("Password:", false) }), nil
		default:
			return ssh.KeyboardInteractive(l.challenge), nil
		}
	}
	l.note("the server takes %s", oneLine(strings.Join(offered, ", ")))
	if h.BatchMode {
		l.note("BatchMode allows only keys")
	}
	if l.passed > 0 {
		return nil, l.failure("a further step could not be met", "")
	}
	return nil, l.failure("no key was accepted", "")
}

// nextKey offers one key at a time, since the ssh package drops the rest of a list when one fails to sign.
func (l *login) nextKey() ssh.AuthMethod {
	if !l.listed {
		l.listed = true
		if l.queue = l.identities(); len(l.queue) == 0 {
			l.note("there is no key to offer")
		}
	}
	for len(l.queue) > 0 {
		id := l.queue[0]
		l.queue = l.queue[1:]
		signer, err := id.signer()
		if err == nil {
			l.offered = id
			return ssh.PublicKeys(signer)
		}
		l.noteKey(id, err)
	}
	return nil
}

func (l *login) challenge(name, instruction string, prompts []string, echo []bool) ([]string, error) {
	if l.rounds += max(len(prompts), 1); l.rounds > maxRounds {
		l.verdict = l.failure("the server does not stop asking questions", "Check its PAM set-up")
		return nil, l.verdict
	}
	if len(prompts) > 0 {
		l.notify("")
	} else if instruction != "" {
		l.hear(instruction)
	}
	answers := make([]string, len(prompts))
	for i, prompt := range prompts {
		if !passwordPrompt.MatchString(prompt) {
			prompt = strings.TrimSpace(name + "\n" + instruction + "\n" + prompt)
		}
		var err error
		if answers[i], err = l.ask(prompt, echo[i]); err != nil {
			return nil, err
		}
	}
	return answers, nil
}

// ask names the account in the prompt, as ssh does, so that each account has its own remembered password.
func (l *login) ask(prompt string, echo bool) (string, error) {
	prompt = fmt.Sprintf("(%s@%s) %.2000s", l.host.User, knownName(l.host), strings.TrimSpace(prompt))
	answer, err := l.answer(l.ctx, prompt, echo)
	if l.asked = true; err != nil {
		l.verdict = l.failure("it needs a password or code, and "+err.Error(), "Call again when the person is ready, or set up a key")
	} else if l.wire.broken.Load() {
		l.verdict = l.failure("the server hung up before the person had answered (LoginGraceTime)", "Call again")
		return "", l.verdict
	}
	return answer, err
}

// cutOff explains a server that ended the login with a message.
func (l *login) cutOff(err error) error {
	if l.offered != nil {
		l.noteKey(l.offered, nil)
	}
	if l.asked {
		l.forgetPasswords()
	}
	_, said, _ := strings.Cut(err.Error(), "ssh: disconnect, ")
	cure := ""
	if len(l.queue) > 0 {
		l.note("%d more keys were not reached", len(l.queue))
		cure = "Name the right key with IdentityFile, and set IdentitiesOnly yes"
	}
	return l.failure("the server hung up with "+oneLine(said), cure)
}

func (l *login) failure(cause, cure string) error {
	tried := l.notes
	if len(l.refused) > 0 {
		tried = append([]string{"tried " + strings.Join(l.refused, ", ")}, tried...)
	}
	if len(l.used) > 0 && !l.keys.doubted.Load() {
		tried = append(tried, "tried "+strings.Join(l.used, ", "))
	}
	return &LoginError{Host: l.host, Cause: cause, Tried: tried, Cure: cure}
}
