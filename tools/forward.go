package tools

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/tools/policy"
)

type forwardArguments struct {
	target
	Remote    string `json:"remote"     required:"" audit:"path" help:"host:port as the host sees it, such as localhost:8888"`
	LocalPort int    `json:"local_port" help:"Default: a free one"`
	Close     bool   `json:"close"`
}

var forward = declare(tool{
	name:        "ssh_forward",
	description: "Make a remote port reachable on local loopback, as ssh -L. Returns 127.0.0.1:PORT. If connections fail, ssh_list_sessions says why.",
	effect:      policy.Changes, idempotent: true, needsTarget: true,
}, func(ctx context.Context, c *call, a *forwardArguments) (reply, error) {
	far := a.Remote
	if !strings.Contains(far, ":") {
		far = "localhost:" + far
	}
	name, port, err := net.SplitHostPort(far)
	if number, _ := strconv.ParseUint(port, 10, 64); err != nil || name == "" || number < 1 || number > 65535 || strings.ContainsAny(name, " \t\r\n") {
		return reply{}, fmt.Errorf("remote must be host:port, such as localhost:8888, not %.100q", a.Remote)
	}
	if a.LocalPort < 0 || a.LocalPort > 65535 {
		return reply{}, fmt.Errorf("local_port must be from 1 to 65535, not %d", a.LocalPort)
	}
	alias := c.target.Remote.Host.Alias
	if a.Close {
		var freed []string
		for _, open := range c.pool.Forwards() {
			if open.Remote.Host.Alias == alias && open.Far == far && (a.LocalPort == 0 || strings.HasSuffix(open.Local, fmt.Sprint(":", a.LocalPort))) {
				open.Close()
				freed = append(freed, open.Local)
			}
		}
		if freed == nil {
			return reply{}, fmt.Errorf("no forward to %s on %s is open. ssh_list_sessions lists those that are", far, alias)
		}
		return say("closed %s", strings.Join(freed, ", "))
	}
	open, err := c.pool.Forward(ctx, c.target.Remote, far, a.LocalPort)
	if err != nil {
		return reply{}, err
	}
	return reply{text: fmt.Sprintf("%s forwards to %s on %s%s", open.Local, far, alias, troubleOf(open)), outcome: open.Local}, nil
})

func troubleOf(open *sshpool.Forward) string {
	if err := open.Trouble(); err != nil {
		return fmt.Sprintf(" (its last connection failed: %.300s)", flatten(err.Error()))
	}
	return ""
}
