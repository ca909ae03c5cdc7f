package tools

import (
	"context"
	"fmt"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
	"github.com/sshmcp/sshmcp/tools/policy"
)

// authorize finds the hosts that a call's arguments name, in whatever way, and
// applies the limits to them. Handlers get their hosts only from here.
func (c *call) authorize(ctx context.Context) error {
	specs, err := c.locate()
	if err != nil || len(specs) == 0 {
		return err
	}
	// The limits come before "ssh -G", which can run the config's Match exec.
	confirm, err := c.applyLimits(ctx, specs)
	if err != nil {
		return err
	}
	if len(confirm) > 0 {
		if err := c.decide(ctx, c.approvalQuestion(confirm)); err != nil {
			return fmt.Errorf("%s needs the person's approval (--confirm-host), so nothing was done: %w", confirm[0], err)
		}
	}
	return c.resolve(ctx, specs)
}

// applyLimits takes hosts as they were written, and returns those on which the person must approve.
func (c *call) applyLimits(ctx context.Context, specs []string) (confirm []string, err error) {
	isAlias := map[string]bool{}
	if c.options.Limits.Any() {
		aliases, err := c.pool.Config.Aliases()
		if err != nil {
			return nil, err
		}
		for _, alias := range aliases {
			isAlias[alias.Name] = true
		}
	}
	for _, spec := range specs {
		parsed, err := hosts.ParseSpec(spec)
		if err != nil {
			return nil, err
		}
		needed, err := c.options.Limits.Check(parsed.Name, isAlias[parsed.Name], c.effect())
		if err != nil {
			return nil, err
		}
		// Containers and NAT put other hosts on other ports of one address.
		if parsed.Port != 0 && isAlias[parsed.Name] {
			own, err := c.pool.Config.Resolve(ctx, parsed.Name)
			if err != nil {
				return nil, err
			}
			if own.Port != parsed.Port {
				return nil, policy.RefusalError(spec + " is not allowed: while hosts are limited, an alias can be used only with its own port")
			}
		}
		if needed {
			confirm = append(confirm, spec)
		}
	}
	return confirm, nil
}

// effect is what this call does to its hosts, which its arguments can change.
func (c *call) effect() policy.Effect {
	switch {
	case argument[bool](c.arguments, "sudo"):
		return policy.Changes
	case argument[bool](c.arguments, "close"):
		return policy.Controls
	}
	return c.tool.effect
}
