package dial

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// grace is how long a child has to end by itself, and then to let go of its standard error.
const grace = 40 * time.Millisecond

// child is a process that carries a connection: a ProxyCommand, or our own OpenSSH master.
type child struct {
	cmd     *exec.Cmd
	prompts *prompts
	stderr  tail
	release func()        // asks it to end, as the end of this process also does
	exited  chan struct{} // closed once it is reaped
}

// startChild runs cmd, with any ssh in it asking its questions through p.
func startChild(cmd *exec.Cmd, p *prompts) (c *child, err error) {
	c = &child{cmd: cmd, prompts: p, exited: make(chan struct{})}
	cmd.Stderr, cmd.WaitDelay = &c.stderr, grace
	cmd.Env = append(p.environment(), cmd.Env...)
	if c.release, err = startTied(cmd); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		c.release()
		close(c.exited)
	}()
	return c, nil
}

func (c *child) stop() {
	c.release()
	select {
	case <-c.exited:
	case <-time.After(grace):
		_ = c.cmd.Process.Kill()
		<-c.exited
	}
}

// startProxy runs the host's ProxyCommand.
func (a *attempt) startProxy() (c *child, w *wire, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: its ProxyCommand cannot be started: %w", a.host.Name, err)
		}
	}()
	cmd := shellCommand(a.host.ProxyCommand)
	if strings.Contains(a.host.ProxyCommand, "sshpass") {
		cmd.Env = []string{"SSH_ASKPASS_REQUIRE=never"} // it answers on a terminal of its own
	}
	// Wait closes a StdoutPipe at once, which would lose the last bytes.
	output, childOutput, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer childOutput.Close()
	defer func() {
		if err != nil {
			_ = output.Close()
		}
	}()
	cmd.Stdout = childOutput
	p, err := a.listenForPrompts()
	if err != nil {
		return nil, nil, err
	}
	input, err := cmd.StdinPipe()
	if err == nil {
		c, err = startChild(cmd, p)
	}
	if err != nil {
		_ = p.close()
		return nil, nil, err
	}
	w = newWire(detach(output, input))
	w.onClose(func() { c.stop(); _ = output.Close() })
	return c, w, nil
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex // guards text
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-4096, 0):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
