package dial

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/sshmcp/sshmcp/sshpool/ask"
)

// agentListTimeout keeps a stuck agent, such as one forwarded over a dead link, from blocking the key files.
const agentListTimeout = 10 * time.Second

func (l *login) agentIdentities() []*identity {
	if l.host.Agent == "" {
		l.note("no agent, as %s", l.host.NoAgent)
		return nil
	}
	conn, err := dialAgent(l.host.Agent)
	var signers []ssh.Signer
	if err == nil {
		l.agent = conn
		context.AfterFunc(l.ctx, func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(agentListTimeout))
		signers, err = agent.NewClient(conn).Signers()
		_ = conn.SetDeadline(time.Now().Add(ask.Patience)) // it may want a touch or a click to sign
	}
	if err != nil {
		l.note("the agent at %s does not answer: %v", l.host.Agent, rootCause(err))
	} else if len(signers) == 0 {
		l.note("the agent holds no keys")
	}
	var ids []*identity
	for _, signer := range signers {
		// The agent package does not tell a certificate from a key.
		if public, err := ssh.ParsePublicKey(signer.PublicKey().Marshal()); err == nil {
			name := fmt.Sprintf("agent key %.15s", ssh.FingerprintSHA256(plainKey(public)))
			ids = append(ids, &identity{login: l, name: name, public: public, agent: signer})
		}
	}
	return ids
}

// serveAgent joins each agent channel that the server opens to the agent at socket, until the
// connection ends. It copies bytes, so that the agent sees extensions that Go does not know.
// agent.ForwardToRemote cannot reach a named pipe, and leaves a channel hanging when the agent is gone.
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
