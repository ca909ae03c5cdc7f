package tools

import (
	"context"
	"fmt"
)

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
		return say("disconnected from %s. Tasks go on, except terminals that used this connection, also on hosts behind it.", host.Alias)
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
