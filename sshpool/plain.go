package sshpool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/shell"
)

var sftpOnly = regexp.MustCompile(`(?i)sftp connections only`)

// runPlain sends the command as it is, in an ordinary exec request. An empty
// one on a terminal opens the host's own prompt.
func (c *command) runPlain() error {
	if err := c.remote.know(nil).noShell; err != nil && sftpOnly.MatchString(err.Error()) {
		return c.errSFTPOnly()
	}
	ch, err := c.openOwn(c.Kind == Terminal)
	if err != nil {
		return err
	}
	defer ch.Close()
	kind := "exec"
	if c.exec.Command == "" {
		kind = "shell"
	}
	if err := ch.Start(kind, c.exec.Command, true); errors.Is(err, ErrRefused) {
		return fmt.Errorf("%w. If it is an appliance, open its own prompt with tty and an empty command, then use ssh_send_input", err)
	}
	write := func(data []byte) { c.write(shell.Stdout, data) }
	if c.Kind == Terminal {
		terminal := c.attachTerminal(ch)
		defer terminal.screen.Close()
		write = terminal.write
	}
	hungUp := make(chan struct{})
	hangUp := sync.OnceFunc(func() { close(hungUp) })
	c.update(func() {
		c.stop = func(context.Context) (bool, []string, error) {
			ch.Signal(ssh.SIGTERM)
			select {
			case <-ch.Exited():
			case <-time.After(time.Second):
				ch.Signal(ssh.SIGKILL)
			}
			c.note("its channel is closed, but without a shell there is no way to check that its processes are gone")
			hangUp()
			return true, nil, nil
		}
	})
	c.setState(Running, nil)
	go func() {
		// If these fail, the channel has ended, and its reader sees that.
		_, _ = io.WriteString(ch, c.exec.Stdin)
		if c.Kind != Terminal {
			_ = ch.CloseWrite()
		}
	}()
	c.finishWith(ch, hungUp, func() {
		var reading sync.WaitGroup
		reading.Go(func() { _, _ = io.Copy(LogWriter{c.Job, shell.Stderr}, ch.Stderr()) })
		_, _ = io.Copy(writerFunc(write), ch)
		reading.Wait()
	})
	return nil
}

type writerFunc func(data []byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}
