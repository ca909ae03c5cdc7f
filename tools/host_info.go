package tools

import (
	"context"
	"fmt"

	"github.com/sshmcp/sshmcp/tools/policy"
)

type hostInfoArguments struct {
	Host  string `json:"host"  required:""`
	Check bool   `json:"check" help:"Also connect, and report OS, shell, sudo and round trip, or what failed"`
}

var hostInfo = declare(tool{
	name:        "ssh_host_info",
	description: "Show a host's resolved SSH settings.",
	readOnly:    true, idempotent: true, needsTarget: true,
}, func(ctx context.Context, c *call, a *hostInfoArguments) (reply, error) {
	remote := c.target.Remote
	settings := remote.Host.Describe() + "\n"
	if !a.Check {
		return reply{text: settings}, nil
	}
	// Trying sudo is a use of it.
	confirm, refused := c.applyLimits(ctx, []string{a.Host}, policy.Changes)
	report, err := remote.Check(ctx, refused == nil && confirm == nil)
	if err != nil {
		return reply{}, fmt.Errorf("%w\n%s", err, settings)
	}
	return reply{text: settings + report}, nil
})
