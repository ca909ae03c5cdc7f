package dial

import (
	"io"
	"os"
	"strings"
	"sync"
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

	link         *link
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
func (c *Client) Heard() time.Time { return *c.link.heard.Load() }

// Prepare sends the config's variables and asks for agent forwarding on a new session channel.
// It waits for no reply: as with ssh, what the server refuses is left out.
func (c *Client) Prepare(ch ssh.Channel) {
	c.link.settled.Store(true)
	if c.forwardAgent {
		_, _ = ch.SendRequest("auth-agent-req@openssh.com", false, nil)
	}
	for _, v := range c.env {
		_, _ = ch.SendRequest("env", false, ssh.Marshal(v))
	}
}

// Close ends the connection and any process that carried it. A frozen link does not hold it up.
func (c *Client) Close() error { return c.link.Close() }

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

// serveAgent joins each agent channel that the server opens to the agent at socket, until the
// connection ends. It copies bytes, so that the agent sees extensions that Go does not know.
func serveAgent(offers <-chan ssh.NewChannel, socket string) {
	for offer := range offers {
		go func() {
			agent, err := dialAgent(socket)
			if err != nil {
				_ = offer.Reject(ssh.ConnectionFailed, "the agent is not running")
				return
			}
			defer agent.Close()
			ch, requests, err := offer.Accept()
			if err != nil {
				return
			}
			var copies sync.WaitGroup
			copies.Go(func() { ssh.DiscardRequests(requests); _ = agent.Close() })
			copies.Go(func() { _, _ = io.Copy(ch, agent); _ = ch.Close() })
			_, _ = io.Copy(agent, ch)
			if half, ok := agent.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
				_ = agent.Close()
			}
			copies.Wait()
		}()
	}
}
