package tools

import (
	"context"
	"fmt"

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
