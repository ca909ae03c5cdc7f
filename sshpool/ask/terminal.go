package ask

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// NewTerminal returns a Person who is asked on the terminal at standard input.
func NewTerminal() *Person {
	p, t := New(""), &terminal{}
	p.secret = func(ctx context.Context, q Question) (string, error) { return t.read(ctx, q.text(), q.Echo) }
	p.confirm = func(ctx context.Context, prompt string) (bool, error) {
		answer, err := t.read(ctx, prompt+" [y/N]", true)
		if errors.Is(err, ErrDeclined) {
			return false, nil
		}
		answer = strings.ToLower(strings.TrimSpace(answer))
		return answer == "y" || answer == "yes", err
	}
	return p
}

type terminal struct {
	mu sync.Mutex // guards the terminal, for one question at a time
}

func (t *terminal) read(ctx context.Context, prompt string, echo bool) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return "", errors.New("standard input is not a terminal, so the person cannot be asked; run this in one, or set --askpass")
	}
	defer term.Restore(fd, state) //nolint:errcheck // nothing more can be done for the terminal
	fmt.Fprint(os.Stderr, strings.ReplaceAll(strings.TrimSpace(printable(prompt)), "\n", "\r\n"), " ")
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "")
	// A read of standard input cannot be interrupted. After a cancel it ends with the process.
	lines := make(chan string, 1)
	go func() {
		defer close(lines)
		read := editor.ReadLine
		if !echo {
			read = func() (string, error) { return editor.ReadPassword("") }
		}
		if line, err := read(); err == nil {
			lines <- line
		}
	}()
	select {
	case line, ok := <-lines:
		if !ok {
			fmt.Fprint(os.Stderr, "\r\n")
			return "", ErrDeclined
		}
		return line, nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
