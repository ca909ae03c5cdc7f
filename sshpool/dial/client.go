package dial

import (
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// The values of Client.Route.
const (
	RouteNative     = "native"
	RouteLiveMaster = "your ControlMaster"
	RouteOpenSSH    = "OpenSSH"
)

// Client is a connection that has logged in.
type Client struct {
	*ssh.Client
	OneTime bool // the login needed a one-time code or a touch, so another is costly
	Route   string

	wire         *wire
	env          []variable
	forwardAgent bool
}

type variable struct{ Name, Value string }

// Ping makes one round trip to the server. It blocks until that is answered or c is closed.
func (c *Client) Ping() error {
	_, _, err := c.SendRequest("keepalive@openssh.com", true, nil)
	return err
}

// Heard returns when bytes last arrived.
func (c *Client) Heard() time.Time { return *c.wire.heard.Load() }

// Prepare sends the config's variables and asks for agent forwarding on a new session channel.
// It waits for no reply: as with ssh, what the server refuses is left out.
func (c *Client) Prepare(ch ssh.Channel) {
	c.wire.settled.Store(true)
	if c.forwardAgent {
		_, _ = ch.SendRequest("auth-agent-req@openssh.com", false, nil)
	}
	for _, v := range c.env {
		_, _ = ch.SendRequest("env", false, ssh.Marshal(v))
	}
}

// Close ends the connection and any process that carried it. A frozen link does not hold it up.
func (c *Client) Close() error { return c.wire.Close() }

// environment lists SetEnv after SendEnv, as the later of two values wins.
func environment(h *hosts.Host) []variable {
	var env []variable
	for _, pair := range os.Environ() {
		if name, value, _ := strings.Cut(pair, "="); hosts.MatchList(h.SendEnv, name) {
			env = append(env, variable{name, value})
		}
	}
	for _, pair := range h.SetEnv {
		name, value, _ := strings.Cut(pair, "=")
		env = append(env, variable{name, value})
	}
	return env
}
