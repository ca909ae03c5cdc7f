package loopback

import (
	"context"
	"io"
	"os"
	"os/exec"
	"sync"

	"github.com/creack/pty"
	"golang.org/x/crypto/ssh"
)

type session struct {
	*Server
	channel  ssh.Channel
	env      []string
	size     *pty.Winsize // nil unless the client asked for a terminal
	started  bool
	attached []io.Closer // our ends of the program's streams
}

func (s *Server) session(ctx context.Context, open ssh.NewChannel) {
	channel, requests, err := open.Accept()
	if err != nil {
		return
	}
	c := &session{Server: s, channel: channel, env: []string{
		"HOME=" + s.Home, "USER=" + Alias, "LOGNAME=" + Alias, "SHELL=" + shell, "PATH=" + os.Getenv("PATH"),
	}}
	for request := range requests {
		run, ok := c.handle(ctx, request)
		// The reply goes first, or the channel might close before it.
		_ = request.Reply(ok, nil)
		if ok && run != nil {
			c.started = true
			s.wg.Go(func() {
				defer channel.Close()
				run()
			})
		}
	}
	// Like sshd, hang up on the program and leave the rest to it.
	closeAll(c.attached...)
}

// handle returns what is left to do for a request, and whether it is granted.
func (c *session) handle(ctx context.Context, request *ssh.Request) (run func(), ok bool) {
	var arg struct {
		Text string
		Rest []byte `ssh:"rest"`
	}
	if c.started || ssh.Unmarshal(request.Payload, &arg) != nil {
		return nil, false
	}
	switch request.Type {
	case "pty-req":
		var size struct {
			Cols, Rows uint32
			Rest       []byte `ssh:"rest"`
		}
		ok = ssh.Unmarshal(arg.Rest, &size) == nil
		c.size, c.env = &pty.Winsize{Cols: uint16(size.Cols), Rows: uint16(size.Rows)}, append(c.env, "TERM="+arg.Text)
		return nil, ok
	case "exec":
		return c.start(exec.CommandContext(ctx, shell, "-c", arg.Text))
	}
	return nil, false
}

func (c *session) start(cmd *exec.Cmd) (run func(), ok bool) {
	cmd.Dir, cmd.Env = c.Home, c.env
	if c.size != nil {
		return c.startOnTerminal(cmd)
	}
	// These are not StdoutPipe and StderrPipe, which Wait would close: what the
	// program leaves running may write after its status has gone out.
	stdout, outEnd, err1 := os.Pipe()
	stderr, errEnd, err2 := os.Pipe()
	stdin, err3 := cmd.StdinPipe()
	defer closeAll(outEnd, errEnd)
	c.attached = append(c.attached, stdout, stderr)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = outEnd, errEnd, ownSession()
	if err1 != nil || err2 != nil || err3 != nil || cmd.Start() != nil {
		return nil, false
	}
	c.attached = append(c.attached, stdin)
	return func() {
		c.wg.Go(func() {
			_, _ = io.Copy(stdin, c.channel)
			_ = stdin.Close()
		})
		var output sync.WaitGroup
		output.Go(func() { _, _ = io.Copy(c.channel, stdout) })
		output.Go(func() { _, _ = io.Copy(c.channel.Stderr(), stderr) })
		c.reportExit(cmd)
		output.Wait()
		_ = c.channel.CloseWrite()
	}, true
}

func (c *session) startOnTerminal(cmd *exec.Cmd) (run func(), ok bool) {
	terminal, err := startTerminal(cmd, c.size)
	if err != nil {
		return nil, false
	}
	c.attached = append(c.attached, terminal)
	return func() {
		c.wg.Go(func() { _, _ = io.Copy(terminal, c.channel) })
		var exit sync.WaitGroup
		exit.Go(func() { c.reportExit(cmd) })
		_, _ = io.Copy(c.channel, terminal)
		exit.Wait()
	}, true
}

func (c *session) reportExit(cmd *exec.Cmd) {
	_ = cmd.Wait() // the state says all
	name := signalName(cmd.ProcessState)
	if name == "" {
		_, _ = c.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(cmd.ProcessState.ExitCode())}))
		return
	}
	_, _ = c.channel.SendRequest("exit-signal", false, ssh.Marshal(struct {
		Name              string
		CoreDumped        bool
		Message, Language string
	}{Name: name}))
}

func closeAll(closers ...io.Closer) {
	for _, c := range closers {
		_ = c.Close()
	}
}
