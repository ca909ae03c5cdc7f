package testbed

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Config says how to launch sshmcp.
type Config struct {
	Hosts     []Host
	SSHConfig string   // text for the SSH config, after the entries of Hosts
	Flags     []string // a --ssh-config among them replaces ours
	Env       []string // "NAME=value", over PATH, HOME and XDG_STATE_HOME
	EmptyEnv  bool     // pass Env alone, as under env -i
	Dir       string   // the working directory; Client.Dir by default

	Modern bool // speak the stateless 2026-07-28 revision, with no initialize
	HTTP   bool // run "sshmcp serve" and speak Streamable HTTP

	// Elicit answers for the person. Without it the client declares no elicitation.
	Elicit func(Question) Answer
	// Unrecorded keeps no Traffic, for long runs.
	Unrecorded bool
	// Argv runs some other MCP server in place of sshmcp.
	Argv []string
}

// A Client is an MCP client of one sshmcp process. Its methods may be called
// from several goroutines, but those that fail the test only from the test's own.
type Client struct {
	*instance
	*session
	t TB
}

type instance struct {
	Home       string    // the process's private HOME
	Dir        string    // its working directory, outside Home
	StateDir   string    // its XDG_STATE_HOME
	ConfigFile string    // its SSH config; known_hosts is beside it
	URL        string    // over HTTP, "http://127.0.0.1:PORT"
	Bearer     string    // over HTTP, the token of /mcp
	Started    time.Time // when the process was started

	config  Config
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	stderr  record
	traffic record
	exited  chan struct{}
}

// Connect launches sshmcp over stdio with an SSH config that names hosts.
func Connect(t TB, hosts ...Host) *Client {
	t.Helper()
	return Launch(t, Config{Hosts: hosts})
}

// Launch starts sshmcp and greets it.
func Launch(t TB, config Config) *Client {
	t.Helper()
	return newInstance(t, config).launch(t)
}

// Command returns sshmcp as Launch would run it, for a test of the command line.
// A subcommand goes first in config.Flags.
func Command(t TB, config Config) *exec.Cmd {
	t.Helper()
	return newInstance(t, config).command(t)
}

// Another launches one more process, with the same settings and directories.
func (c *Client) Another() *Client {
	c.t.Helper()
	return (&instance{Home: c.Home, Dir: c.Dir, StateDir: c.StateDir, ConfigFile: c.ConfigFile, config: c.config}).launch(c.t)
}

// For returns the same client, reporting to a subtest.
func (c *Client) For(t TB) *Client { return &Client{c.instance, c.session, t} }

func newInstance(t TB, config Config) *instance {
	t.Helper()
	root := TempDir(t)
	p := &instance{Home: filepath.Join(root, "home"), Dir: config.Dir, config: config}
	p.StateDir = filepath.Join(p.Home, ".local", "state")
	p.ConfigFile = WriteConfig(t, filepath.Join(p.Home, ".ssh"), config.SSHConfig, config.Hosts...)
	if p.Dir == "" {
		p.Dir = filepath.Join(root, "work")
		check(t, os.Mkdir(p.Dir, 0o755))
	}
	return p
}

func (p *instance) command(t TB) *exec.Cmd {
	t.Helper()
	argv := p.config.Argv
	// A binary with the race detector otherwise sleeps for a second as it exits.
	env := []string{"GORACE=atexit_sleep_ms=0"}
	if !p.config.EmptyEnv {
		env = append(env, systemPath, "HOME="+p.Home, "XDG_STATE_HOME="+p.StateDir)
	}
	if argv == nil {
		argv = []string{Binary(t)}
		if p.config.HTTP {
			p.URL, p.Bearer = "http://"+Host{Hostname: loopback, Port: FreePort(t)}.Addr(), rand.Text()
			argv = append(argv, "serve", "--listen", strings.TrimPrefix(p.URL, "http://"))
			env = append(env, "SSHMCP_BEARER="+p.Bearer)
		}
		argv = append(argv, p.config.Flags...)
		if !slices.ContainsFunc(argv, func(arg string) bool { return strings.HasPrefix(arg, "--ssh-config") }) {
			argv = append(argv, "--ssh-config", p.ConfigFile)
		}
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = p.Dir, slices.Concat(env, p.config.Env), time.Second
	return cmd
}

func (p *instance) launch(t TB) *Client {
	t.Helper()
	c := &Client{p, newSession(p.config.Modern), t}
	p.cmd, p.exited = p.command(t), make(chan struct{})
	detach(p.cmd)
	p.cmd.Stdout, p.cmd.Stderr = &lineWriter{line: c.receive}, &p.stderr
	var err error
	p.stdin, err = p.cmd.StdinPipe()
	check(t, err)
	p.Started = time.Now()
	check(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // Wait, the method, reports the status
	}()
	t.Cleanup(c.close)
	if p.config.HTTP {
		Eventually(t, "sshmcp listens", func() bool {
			conn, err := net.Dial("tcp", strings.TrimPrefix(p.URL, "http://"))
			return err == nil && conn.Close() == nil || closed(p.exited)
		})
	}
	c.greet()
	return c
}

func (c *Client) close() {
	c.CloseStdin()
	if c.config.HTTP || c.config.Argv != nil {
		_ = c.cmd.Process.Signal(os.Interrupt)
	}
	select {
	case <-c.exited:
	case <-time.After(patience / 6):
		c.t.Errorf("sshmcp did not exit when asked")
		c.Kill()
	}
	c.session.close()
	stderr := c.Stderr()
	if strings.Contains(stderr, "WARNING: DATA RACE") || strings.Contains(stderr, "\ngoroutine ") && !strings.Contains(stderr, "SIGQUIT: quit") {
		c.t.Errorf("sshmcp raced or crashed:\n%s", stderr)
	} else if c.t.Failed() && stderr != "" {
		c.t.Logf("end of sshmcp's standard error:\n%s", tail(stderr, 4000))
	}
}

// PID returns the ID of the process.
func (c *Client) PID() int { return c.cmd.Process.Pid }

// CapMemory has the process die if it takes over 400 MB. The race detector maps far more than it uses.
func (c *Client) CapMemory() {
	if !Race() {
		check(c.t, capMemory(c.PID(), 400<<20))
	}
}

// PeakRSS returns the most memory, in bytes, that the running process has held.
func (c *Client) PeakRSS() int {
	c.t.Helper()
	_, peak := Memory(c.t, c.PID())
	return peak
}

// Stderr returns what the process has written to standard error.
func (c *Client) Stderr() string { return c.stderr.String() }

// Traffic returns every message so far, a line each: "> " and what the client
// sent, or "< " and what it received.
func (c *Client) Traffic() string { return c.traffic.String() }

// Received is Traffic without what the client sent.
func (c *Client) Received() string {
	var received strings.Builder
	for line := range strings.Lines(c.Traffic()) {
		if message, ok := strings.CutPrefix(line, "< "); ok {
			received.WriteString(message)
		}
	}
	return received.String()
}

// Signal sends a signal to the process.
func (c *Client) Signal(signal os.Signal) {
	c.t.Helper()
	check(c.t, c.cmd.Process.Signal(signal))
}

// Kill ends the process with SIGKILL, and waits until it is gone.
func (c *Client) Kill() {
	_ = c.cmd.Process.Kill() // it may have exited
	<-c.exited
}

// CloseStdin closes the standard input of the process.
func (c *Client) CloseStdin() { _ = c.stdin.Close() }

// Wait waits for the process to exit, and returns its code, or -1 for a signal.
func (c *Client) Wait() int {
	c.t.Helper()
	select {
	case <-c.exited:
	case <-time.After(patience):
		c.t.Fatalf("sshmcp did not exit")
	}
	return c.cmd.ProcessState.ExitCode()
}

// A record is text that grows while others read it.
type record struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (r *record) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.Write(p)
}

func (r *record) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}

// A lineWriter calls line for each whole line written to it.
type lineWriter struct {
	line    func([]byte)
	partial []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		w.partial = append(w.partial, piece...)
		if line, whole := bytes.CutSuffix(w.partial, []byte("\n")); whole {
			w.line(line)
			w.partial = nil
		}
	}
	return len(p), nil
}
