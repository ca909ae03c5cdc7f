package tools

import (
	"context"
	"fmt"
	"strings"

	"github.com/sshmcp/sshmcp/tools/policy"
)

type connectArguments struct {
	Name         string `json:"name"          required:""`
	Host         string `json:"host"          required:""`
	Cwd          string `json:"cwd"           audit:"path"`
	IdentityFile string `json:"identity_file" audit:"path" help:"Local path of a key, as ssh -i"`
}

var connect = declare(tool{
	name: "ssh_connect",
	description: "Open a named session, whose directory, variables and functions last between commands (jobs and $! do not). " +
		"Its commands run in turn. Not needed for single commands.",
	effect: policy.Controls, needsTarget: true,
}, func(ctx context.Context, c *call, a *connectArguments) (reply, error) {
	if a.IdentityFile != "" {
		c.target.Remote = c.pool.Remote(c.target.Remote.Host.WithIdentity(a.IdentityFile))
	}
	session, err := c.pool.Connect(ctx, a.Name, c.target.Remote, a.Cwd)
	if err != nil {
		return reply{}, err
	}
	info := session.Info()
	text := fmt.Sprintf("session %q is open: %s@%s, in %s", info.Name, info.Host.User, info.Host.Name, info.Dir)
	if !session.HasBash() {
		text += " (the host has no bash, so functions from sourced files do not carry over)"
	}
	return reply{text: text}, nil
})

var disconnect = declare(tool{
	name:        "ssh_disconnect",
	description: "End a session, or close a host's connection so that the next call logs in afresh. Tasks go on.",
	idempotent:  true, needsTarget: true,
}, func(ctx context.Context, c *call, a *target) (reply, error) {
	host := c.target.Remote.Host
	if c.target.Session == nil {
		if !c.pool.Disconnect(ctx, host) {
			return say("%s had no open connection.", host.Alias)
		}
		return say("disconnected from %s. Tasks go on, except those on a terminal.", host.Alias)
	}
	text := fmt.Sprintf("session %q is closed.", a.Session)
	running, dropped := c.target.Session.End()
	if dropped > 0 {
		text += fmt.Sprintf(" %d queued %s will not run.", dropped, plural(dropped, "command"))
	}
	if running != nil {
		text += fmt.Sprintf(" Its running command goes on: task=%s", running.ID)
	}
	return reply{text: text}, nil
})

func (c *call) unknownSession(name string) error {
	var open []string
	for _, info := range c.pool.Sessions() {
		if c.pool.Session(info.Name) != nil && len(open) < 50 {
			open = append(open, fmt.Sprintf("%q on %s", info.Name, info.Host.Alias))
		}
	}
	if open == nil {
		return fmt.Errorf("there is no session %.100q, and none is open. Open one with ssh_connect, or give host", name)
	}
	return fmt.Errorf("there is no session %.100q. These are open: %s", name, strings.Join(open, ", "))
}
