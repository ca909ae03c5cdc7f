package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
	"github.com/sshmcp/sshmcp/tools/policy"
)

// maxFleet bounds the hosts of one call.
const maxFleet = 2000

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
	if len(patterns) > maxFleet || slices.ContainsFunc(patterns, func(pattern string) bool { return len(pattern) > maxPattern }) {
		return nil, fmt.Errorf("hosts can name no more than %d hosts, each in up to %d bytes", maxFleet, maxPattern)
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
	return slices.DeleteFunc(aliases, func(alias hosts.Alias) bool {
		_, refused := c.options.Limits.Check(alias.Name, true, policy.Reads)
		return refused != nil
	}), err
}

// remote is only for a host that has passed the limits.
func (c *call) remote(ctx context.Context, spec string) (*sshpool.Remote, error) {
	host, err := c.pool.Config.Resolve(ctx, spec)
	if err != nil {
		return nil, err
	}
	return c.pool.Remote(host), nil
}

// task returns the job that task_id names, from this process or from its host.
func (c *call) task(ctx context.Context, id string) (*sshpool.Job, error) {
	if c.job != nil {
		return c.job, nil
	}
	job, err := c.target.Remote.Task(ctx, id)
	if job != nil || err != nil && !errors.Is(err, sshpool.ErrNoShell) {
		return job, err
	}
	recorded, _ := c.target.Remote.Tasks(ctx) // The list is only a help.
	return nil, c.unknownTask(id, recorded)
}

func (c *call) unknownTask(id string, recorded []sshpool.TaskInfo) error {
	tasks := mergeTasks(c.pool.Tasks(), recorded)
	missing := fmt.Sprintf("there is no task %.100q. Finished tasks are kept for 7 days, but transfers, terminals, queued commands and "+
		"the output of commands that ended within their call last only as long as their sshmcp; a transfer must then be run again", id)
	if len(tasks) == 0 {
		return errors.New(missing + ". No other task is known")
	}
	return fmt.Errorf("%s. These exist:\n%s", missing, strings.TrimSpace(showTasks(tasks, 20)))
}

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
