package tools

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool/files/guard"
	"github.com/sshmcp/sshmcp/tools/audit"
	"github.com/sshmcp/sshmcp/tools/policy"
)

// record writes the call to the audit log: a line for each host, or one if it has not started.
func (c *call) record(event, outcome string) {
	members := c.members
	if members == nil || event != audit.End {
		written := cmp.Or(argument[string](c.arguments, "host"), strings.Join(argument[[]string](c.arguments, "hosts"), ","))
		members = []member{{name: written, remote: c.target.Remote}}
	}
	c.recordOn(event, outcome, members...)
}

func (c *call) recordOn(event, outcome string, members ...member) {
	if c.options.Audit == "" {
		return
	}
	text := func(name string) string { return argument[string](c.arguments, name) }
	entry := audit.Entry{
		ID: c.id, Event: event, Tool: c.tool.name, Sudo: argument[bool](c.arguments, "sudo"),
		Session: cmp.Or(text("session"), text("name")), Task: text("task_id"),
	}
	if event != audit.End {
		for _, f := range c.tool.fields {
			if f.path && text(f.name) != "" {
				entry.Paths = append(entry.Paths, text(f.name))
			}
		}
		if command := text("command"); command != "" {
			entry.SetCommand(command)
		}
	}
	entries := make([]audit.Entry, len(members))
	for i, m := range members {
		entries[i] = entry
		entries[i].Brief, c.recorded = c.recorded && c.members != nil, true
		entries[i].Host, entries[i].Outcome = m.name, cmp.Or(m.outcome, outcome)
		if m.remote != nil {
			entries[i].Host, entries[i].User = m.remote.Host.Alias, m.remote.Host.User
		}
	}
	if err := c.options.Audit.Write(entries...); err != nil && !c.unrecorded {
		slog.Error("the audit log cannot be written", "error", err)
		c.unrecorded = true
		c.warnings = append(c.warnings, "tell the person that the audit log cannot be written: "+err.Error())
	}
}

// outcome is how the call ended, for the audit log. Of errors it gives only the
// text of refusals, as others can quote a file or a program.
func (c *call) outcome(answer reply, err error) string {
	switch {
	case errors.As(err, new(policy.RefusalError)) || needsInput(err):
		return err.Error()
	case errors.Is(err, guard.ErrGuarded):
		return "the local path is guarded"
	case c.client.Err() != nil:
		return "cancelled by the client"
	case err != nil:
		return "error"
	}
	return cmp.Or(answer.outcome, "ok")
}
