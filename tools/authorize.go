package tools

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
	"github.com/sshmcp/sshmcp/tools/policy"
)

// maxLookUps bounds the names that one call looks up at once.
const maxLookUps = 64

// authorize finds the hosts that a call's arguments name, in whatever way, and
// applies the limits to them. Handlers get their hosts only from here.
func (c *call) authorize(ctx context.Context) error {
	specs, err := c.locate()
	if err != nil || len(specs) == 0 {
		return err
	}
	if len(argument[[]string](c.arguments, "hosts")) > 0 {
		for _, spec := range specs {
			c.members = append(c.members, member{name: spec})
		}
	}
	// The limits come before "ssh -G", which can run the config's Match exec.
	confirm, err := c.applyLimits(ctx, specs, c.effect())
	if err != nil {
		return err
	}
	if len(confirm) > 0 {
		if err := c.decide(ctx, c.approvalQuestion(confirm)); err != nil {
			return fmt.Errorf("%s needs the person's approval (--confirm-host), so nothing was done: %w", confirm[0], err)
		}
	}
	if c.members == nil && c.target.Remote == nil {
		c.target.Remote, err = c.remote(ctx, specs[0])
	}
	return err
}

// applyLimits takes hosts as they were written, and returns those on which the person must approve.
func (c *call) applyLimits(ctx context.Context, specs []string, effect policy.Effect) (confirm []string, err error) {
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
		needed, err := c.options.Limits.Check(parsed.Name, isAlias[parsed.Name], effect)
		if err != nil {
			return nil, err
		}
		if !isAlias[parsed.Name] {
			inherited, err := c.applyLimitsOfAliases(ctx, spec, isAlias, effect)
			if err != nil {
				return nil, err
			}
			needed = needed || inherited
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

// applyLimitsOfAliases holds a name that --allow-host lets in to the limits of each alias for its server.
func (c *call) applyLimitsOfAliases(ctx context.Context, spec string, aliases map[string]bool, effect policy.Effect) (confirm bool, err error) {
	limits := policy.Limits{ReadOnly: c.options.Limits.ReadOnly, Confirm: c.options.Limits.Confirm}
	ofSpec := sync.OnceValues(func() (func(*hosts.Host) (bool, error), error) {
		host, err := c.pool.Config.Resolve(ctx, spec)
		if err != nil {
			return nil, err
		}
		return host.SameServer(ctx), nil
	})
	var found atomic.Bool
	var checks errgroup.Group
	checks.SetLimit(maxLookUps)
	for alias := range aliases {
		needed, refusal := limits.Check(alias, true, effect)
		if !needed && refusal == nil {
			continue
		}
		checks.Go(func() error {
			isSame, err := ofSpec()
			limited, limitedErr := c.pool.Config.Resolve(ctx, alias)
			if err := cmp.Or(err, limitedErr); err != nil {
				return err
			}
			if same, err := isSame(limited); !same {
				return err
			}
			found.Store(true)
			return refusal
		})
	}
	err = checks.Wait()
	return found.Load(), err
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
