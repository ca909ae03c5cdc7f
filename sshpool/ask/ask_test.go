package ask

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var password = Question{Host: "web", Prompt: "Password:"}

// open returns the open questions once every caller waits.
func open(t *testing.T, p *Person, want int) []Question {
	t.Helper()
	synctest.Wait()
	qs, _ := p.Open()
	if len(qs) != want {
		t.Fatalf("open: %v, want %d", qs, want)
	}
	return qs
}

func TestCallersShareAQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New("")
		_, changed := p.Open()
		first, leave := context.WithCancel(t.Context())
		go p.Secret(first, password) //nolint:errcheck // it is cancelled
		<-changed
		var callers sync.WaitGroup
		for _, q := range []Question{password, password, {Host: "db", Prompt: "Password:"}, {Host: "a", Prompt: "Key:", AnyHost: true}, {Host: "b", Prompt: "Key:", AnyHost: true}} {
			callers.Go(func() {
				if got, err := p.Secret(t.Context(), q); got != "for "+q.Prompt || err != nil {
					t.Errorf("%v got %q, %v", q, got, err)
				}
			})
		}
		open(t, p, 3)
		leave()
		for _, q := range open(t, p, 3) {
			if err := p.Answer(q.ID, "for "+q.Prompt); err != nil || !q.InDashboard {
				t.Errorf("%v: %v", q, err)
			}
			if err := p.Answer(q.ID, "again"); !errors.Is(err, ErrNoQuestion) {
				t.Errorf("a second answer gave %v", err)
			}
		}
		callers.Wait()
		if len(p.kept) > 0 {
			t.Error("Secret kept an answer")
		}
	})
}

func TestQuestionsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New("")
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := p.Remembered(brief, password); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a caller that left got %v", err)
		}
		open(t, p, 0)
		if _, err := p.Remembered(t.Context(), password); !errors.Is(err, ErrUnanswered) {
			t.Errorf("silence gave %v", err)
		}
		go func() { p.Decline(open(t, p, 1)[0].ID) }()
		if _, err := p.Remembered(t.Context(), password); !errors.Is(err, ErrDeclined) {
			t.Errorf("declining gave %v", err)
		}
		if yes, err := p.Confirm(t.Context(), "Trust?"); yes || !errors.Is(err, ErrNoAskpass) {
			t.Errorf("a decision without askpass gave %v, %v", yes, err)
		}
	})
}

func askpass(t *testing.T, script string) *Person {
	t.Helper()
	path := filepath.Join(t.TempDir(), "askpass")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	return New(path)
}

func TestRememberedUntilForgotten(t *testing.T) {
	p := askpass(t, `printf x >>"$0.count"; printf ' %s \r\nmore\n' "$(cat "$0.count")"`)
	for i, want := range []string{" x ", " x ", " xx "} {
		if i == 2 {
			p.Forget(password)
		}
		if got, err := p.Remembered(t.Context(), password); got != want || err != nil {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestPromptNamesTheHostAndStaysText(t *testing.T) {
	t.Setenv("SSH_ASKPASS_PROMPT", "confirm")
	p := askpass(t, `printf '%s|%s' "$SSH_ASKPASS_PROMPT" "$1"`)
	got, err := p.Secret(t.Context(), Question{Host: "web", Prompt: "$(id)\x1b[2J\x00\u202e"})
	if want := `|web: $(id)\x1b[2J\x00\u202e`; got != want || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestConfirm(t *testing.T) {
	for script, want := range map[string]bool{
		`test "$SSH_ASKPASS_PROMPT" = confirm`: true, "echo Yes": true, "echo no": false, "echo hunter2": false, "echo yes; exit 1": false,
	} {
		p := askpass(t, script)
		if got, err := p.Confirm(t.Context(), "Trust?"); got != want || err != nil {
			t.Errorf("%s gave %v, %v", script, got, err)
		}
	}
	if yes, err := New("/no/such/program").Confirm(t.Context(), "Trust?"); yes || err == nil {
		t.Errorf("a missing program gave %v, %v", yes, err)
	}
}

func TestDashboardCannotAnswerForAskpass(t *testing.T) {
	p := askpass(t, "exec sleep 60")
	ctx, cancel := context.WithCancel(t.Context())
	_, changed := p.Open()
	go func() {
		defer cancel()
		<-changed
		if qs, _ := p.Open(); qs[0].InDashboard || p.Answer(qs[0].ID, "x") == nil {
			t.Error("the dashboard answered")
		}
	}()
	if _, err := p.Secret(ctx, password); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
