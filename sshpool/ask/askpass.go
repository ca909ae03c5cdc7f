package ask

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// program is an askpass program: it gets the prompt as its argument, prints the answer,
// and exits with a failure if the person declines.
type program string

func (p program) secret(ctx context.Context, q Question) (string, error) {
	return p.run(ctx, q.text(), "")
}

// confirm follows ssh: success with nothing printed, or with "yes", agrees.
func (p program) confirm(ctx context.Context, prompt string) (bool, error) {
	answer, err := p.run(ctx, prompt, "confirm")
	if errors.Is(err, ErrDeclined) {
		return false, nil
	}
	return err == nil && (answer == "" || strings.EqualFold(answer, "yes")), err
}

func (p program) run(ctx context.Context, prompt, kind string) (string, error) {
	if prompt = printable(prompt); strings.HasPrefix(prompt, "-") {
		prompt = " " + prompt // not an option
	}
	cmd := exec.CommandContext(ctx, string(p), prompt)
	cmd.Env = append(os.Environ(), "SSH_ASKPASS_PROMPT="+kind)
	cmd.WaitDelay = time.Second // a child of the program may hold its output open, and the machine may be busy
	out, err := cmd.Output()
	switch _, exited := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case exited:
		return "", ErrDeclined
	case errors.Is(err, exec.ErrWaitDelay) && len(out) > 0:
	case err != nil:
		return "", fmt.Errorf("the askpass program failed (%w); correct --askpass or SSH_ASKPASS", err)
	}
	answer, _, _ := strings.Cut(string(out), "\n")
	return strings.TrimSuffix(answer, "\r"), nil
}

// text puts the host first, so that a server cannot pass its prompt off as another's.
func (q Question) text() string { return q.Host + ": " + q.Prompt }

// printable is for prompts, which may come from a server or the model.
func printable(s string) string { return Escape(s, unicode.IsGraphic) }

// Escape spells out each character of s that is not plain, except newlines and tabs.
// strconv.Quote would also double every backslash, and so misquote a command.
func Escape(s string, plain func(rune) bool) string {
	var b strings.Builder
	for _, r := range s {
		if plain(r) || r == '\n' || r == '\t' {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}
