package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
	"github.com/sshmcp/sshmcp/tools/policy"
)

// maxFleet bounds the hosts of one call.
const maxFleet = 2000

// member is one host of a fleet.
type member struct {
	name   string
	remote *sshpool.Remote
	err    error  // why it cannot be used
	result string // for the audit log
}

// authorize finds the hosts that a call's arguments name, in whatever way, and
// applies the limits to them. Handlers get their hosts only from here.
func (c *call) authorize(ctx context.Context) error {
	specs, err := c.locate()
	if err != nil || len(specs) == 0 {
		return err
	}
	effect := c.tool.effect
	if argument[bool](c.arguments, "close") {
		effect = policy.Controls
	}
	// The limits come before "ssh -G", which can run the config's Match exec.
	var confirm []string
	check, err := c.checker(ctx)
	if err != nil {
		return err
	}
	for _, spec := range specs {
		needed, err := check(spec, effect)
		if err != nil {
			return err
		}
		if needed {
			confirm = append(confirm, spec)
		}
	}
	if len(confirm) > 0 {
		if err := c.decide(ctx, c.approvalQuestion(confirm)); err != nil {
			return fmt.Errorf("%s needs the person's approval (--confirm-host), so nothing was done: %w", confirm[0], err)
		}
	}
	return c.resolve(ctx, specs)
}

// checker returns the limits, as a function of a host as it was written.
func (c *call) checker(ctx context.Context) (func(spec string, effect policy.Effect) (confirm bool, err error), error) {
	aliases := map[string]bool{}
	if c.options.Limits.Any() {
		listed, err := c.pool.Config.Aliases()
		if err != nil {
			return nil, err
		}
		for _, alias := range listed {
			aliases[alias.Name] = true
		}
	}
	return func(spec string, effect policy.Effect) (bool, error) {
		parsed, err := hosts.ParseSpec(spec)
		if err != nil {
			return false, err
		}
		confirm, err := c.options.Limits.Check(parsed.Name, aliases[parsed.Name], effect, argument[bool](c.arguments, "sudo"))
		if err != nil || parsed.Port == 0 || !aliases[parsed.Name] {
			return confirm, err
		}
		// Containers and NAT put other hosts on other ports of one address.
		own, err := c.pool.Config.Resolve(ctx, parsed.Name)
		if err == nil && own.Port != parsed.Port {
			err = policy.RefusalError(spec + " is not allowed: while hosts are limited, an alias can be used only with its own port")
		}
		return confirm, err
	}, nil
}

// locate returns the hosts that the call is about. A session's or a known
// task's host is the one that it was started on.
func (c *call) locate() ([]string, error) {
	host, name, id := argument[string](c.arguments, "host"), argument[string](c.arguments, "session"), argument[string](c.arguments, "task_id")
	switch patterns := argument[[]string](c.arguments, "hosts"); {
	case c.tool.local:
		return nil, nil
	case len(patterns) > 0 && host+name != "":
		return nil, errors.New("give hosts, or host or session, but not both")
	case len(patterns) > 0:
		return c.expand(patterns)
	case id != "" && name != "":
		return nil, errors.New("give task_id or session, but not both")
	case id != "":
		spec, valid := sshpool.SplitTaskID(id)
		if !valid {
			return nil, c.unknownTask(id, nil)
		}
		if c.job = c.pool.Job(id); c.job != nil {
			c.target.Remote, spec = c.job.Remote(), c.job.Host.Alias
		}
		return []string{spec}, nil
	case name != "":
		session := c.pool.Session(name)
		if session == nil {
			return nil, c.unknownSession(name)
		}
		c.target = sshpool.Target{Remote: session.Remote, Session: session}
		if own := session.Remote.Host; host != "" && host != own.Alias && host != own.User+"@"+own.Name {
			return nil, fmt.Errorf("session %q is on %s, not on %.100s. Give just one of host and session", name, own.Alias, host)
		}
		return []string{session.Remote.Host.Alias}, nil
	case strings.ContainsAny(host, "*?"):
		return nil, fmt.Errorf("%.100q is not a valid host. Only the hosts argument of ssh_exec takes globs", host)
	case host != "":
		return []string{host}, nil
	case c.tool.needsTarget:
		var ways []string
		for _, f := range c.tool.fields {
			if slices.Contains([]string{"host", "hosts", "session", "task_id"}, f.name) {
				ways = append(ways, f.name)
			}
		}
		return nil, fmt.Errorf("%s needs %s. ssh_list_hosts and ssh_list_sessions show what there is", c.tool.name, strings.Join(ways, " or "))
	}
	return nil, nil
}

// expand turns globs into the aliases that may be used, each once.
func (c *call) expand(patterns []string) (specs []string, err error) {
	aliases, err := c.usableAliases()
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, pattern := range patterns {
		names := []string{pattern}
		if strings.ContainsAny(pattern, "*?") {
			names = nil
			for _, alias := range aliases {
				if hosts.Match(pattern, alias.Name) {
					names = append(names, alias.Name)
				}
			}
		}
		if len(names) == 0 {
			return nil, fmt.Errorf("%.100q matches no alias, so nothing ran. ssh_list_hosts shows them", pattern)
		}
		for _, name := range names {
			if !seen[name] {
				specs, seen[name] = append(specs, name), true
			}
		}
		if len(specs) > maxFleet {
			return nil, fmt.Errorf("hosts names more than %d hosts, which is the limit for one call", maxFleet)
		}
	}
	return specs, nil
}

// usableAliases leaves out what --allow-host does.
func (c *call) usableAliases() ([]hosts.Alias, error) {
	aliases, err := c.pool.Config.Aliases()
	return slices.DeleteFunc(slices.Clone(aliases), func(alias hosts.Alias) bool {
		_, refused := c.options.Limits.Check(alias.Name, true, policy.Reads, false)
		return refused != nil
	}), err
}

// resolve sets the call's target, or its fleet's members.
func (c *call) resolve(ctx context.Context, specs []string) error {
	if c.target.Remote != nil {
		return nil
	}
	members := make([]member, len(specs))
	var resolving errgroup.Group
	resolving.SetLimit(8)
	for i, spec := range specs {
		resolving.Go(func() error {
			host, err := c.pool.Config.Resolve(ctx, spec)
			if members[i] = (member{name: spec, err: err}); err == nil {
				members[i].remote = c.pool.Remote(host)
			}
			return nil
		})
	}
	_ = resolving.Wait() // Each member has its own error.
	if len(argument[[]string](c.arguments, "hosts")) > 0 {
		c.members = members
		return nil
	}
	c.target.Remote = members[0].remote
	return members[0].err
}
