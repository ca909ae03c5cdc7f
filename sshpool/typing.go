package sshpool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/output"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

const (
	// promptQuiet is how long output that ends in the middle of a line must rest to count as a prompt.
	promptQuiet = 250 * time.Millisecond
	// lineQuiet is the same for output that ends a line, after input.
	lineQuiet = 1500 * time.Millisecond
	// longQuiet is the same for any other output, which may be a prompt of a kind that we do not know.
	longQuiet = 5 * time.Second
	// screenLimit ends the wait for a screen that is redrawn all the time.
	screenLimit = 2 * time.Second
)

var (
	// question is a prompt that ends its line: a request, a numbered choice, or a menu into which the cursor has gone back.
	question = regexp.MustCompile(`(?i)((\?|y(es)?/no?|press|enter)[^\n]*\n|:\s*\n|\n\s*\[?\d+[\]).] [^\n]*\n|\x1b\[\d*A)\s*$`)
	// promptEnd tells a prompt from a progress bar, when both redraw their line.
	promptEnd = regexp.MustCompile(`[:?>$#❯›] $`)
)

// Type sends text and then keys to the job's terminal. A newline is Enter.
func (j *Job) Type(ctx context.Context, text string, keys []string) error {
	if j.Kind != Terminal {
		return fmt.Errorf("task %s has no terminal. Start a program that reads the keyboard with tty, or give its input as stdin", j.ID)
	}
	j.mu.Lock()
	t, status := j.terminal, j.status
	j.mu.Unlock()
	if status.State != Running || t == nil {
		return fmt.Errorf("task %s is not running (%s), so nothing was typed. ssh_poll_task shows its output", j.ID, status)
	}
	presses := []string{strings.NewReplacer("\r\n", "\r", "\n", "\r").Replace(text)}
	for _, name := range keys {
		code, err := t.screen.Key(name)
		if err != nil {
			return err
		}
		presses = append(presses, code)
	}
	typed := make(chan error, 1)
	go func() {
		defer t.channel.Conn.Expect(link.Prompt)()
		var err error
		for i := 0; i < len(presses) && err == nil; i++ {
			if i > 0 && presses[i-1] == "\x1b" {
				time.Sleep(100 * time.Millisecond) // Or the next key would read as part of a code.
			}
			_, err = io.WriteString(t.channel, presses[i])
		}
		typed <- err
	}()
	select {
	case err := <-typed:
		if err != nil {
			return fmt.Errorf("task %s ended while it was typed to", j.ID)
		}
		return nil
	case <-ctx.Done():
		return errors.New("the program is not reading its terminal, so the text is only partly typed")
	}
}

// quietIn says how much longer the job's terminal must stay as it is to meet
// until, or that it cannot meet it without more output.
func (j *Job) quietIn(until Until, began time.Time) (time.Duration, bool) {
	j.mu.Lock()
	t, wrote, running := j.terminal, j.wrote, j.status.State == Running
	j.mu.Unlock()
	if t == nil || j.Kind != Terminal || !running || !until.Prompt && !until.Settled {
		return 0, false
	}
	if wrote.Before(began) {
		return lineQuiet - time.Since(began), until.Settled
	}
	if t.screen.Full() {
		return min(promptQuiet-time.Since(wrote), screenLimit-time.Since(began)), true
	}
	recent := j.Logs[shell.Stdout].ReadLast(0, 1024).Data
	last := recent[bytes.LastIndexByte(recent, '\n')+1:]
	// A progress bar also rests in the middle of a line, but starts that line anew.
	line, redrawn := output.CleanLine(last), bytes.Count(last, []byte("\r")) > 1
	switch {
	case t.screen.Editing() || promptEnd.MatchString(line) || !redrawn && strings.TrimSpace(line) != "":
		return promptQuiet - time.Since(wrote), true
	case until.Settled || question.Match(recent):
		return lineQuiet - time.Since(wrote), true
	}
	return longQuiet - time.Since(wrote), true
}
