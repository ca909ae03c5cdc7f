package tools

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
	"github.com/sshmcp/sshmcp/tools/policy"
)

type listHostsArguments struct {
	Pattern string `json:"pattern" help:"Glob, or part of a name"`
}

var listHosts = declare(tool{
	name:        "ssh_list_hosts",
	description: "List the aliases of the person's SSH config. Opens no connection.",
	readOnly:    true, idempotent: true, local: true,
}, func(_ context.Context, c *call, a *listHostsArguments) (reply, error) {
	aliases, err := c.usableAliases()
	if err != nil {
		return reply{}, err
	}
	if len(a.Pattern) > maxPattern {
		return reply{}, fmt.Errorf("pattern has %d bytes, and the limit is %d", len(a.Pattern), maxPattern)
	}
	glob := a.Pattern
	if !strings.ContainsAny(glob, "*?") {
		glob = "*" + glob + "*"
	}
	var text strings.Builder
	matches, shown := 0, 0
	for _, alias := range aliases {
		if !hosts.Match(glob, alias.Name) {
			continue
		}
		if matches++; text.Len() < 4*c.options.MaxOutput {
			text.WriteString(c.aliasLine(alias) + "\n")
			shown++
		}
	}
	switch {
	case len(aliases) == 0:
		return say("the SSH config names no hosts. A host can also be given as [user@]hostname[:port].")
	case matches == 0:
		return say("none of the %d aliases matches %q.", len(aliases), a.Pattern)
	case shown < matches:
		fmt.Fprintf(&text, "[… and %d more; narrow them with pattern …]\n", matches-shown)
	}
	return reply{text: text.String()}, nil
})

func (c *call) aliasLine(alias hosts.Alias) string {
	address := alias.HostName
	if address == "" && alias.User+alias.Port != "" {
		address = alias.Name
	}
	if alias.Port != "" {
		address = net.JoinHostPort(address, alias.Port)
	}
	if alias.User != "" {
		address = alias.User + "@" + address
	}
	line := strings.TrimSpace(alias.Name + "  " + address)
	if alias.Jump != "" {
		line += " via " + alias.Jump
	}
	if confirm, refused := c.options.Limits.Check(alias.Name, true, policy.Changes); refused != nil {
		line += " (read-only)"
	} else if confirm {
		line += " (the person approves each change)"
	}
	return line
}
