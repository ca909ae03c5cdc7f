package tools

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"

	"github.com/sshmcp/sshmcp/tools/audit"
	"github.com/sshmcp/sshmcp/tools/policy"
)

// record writes the call to the audit log, a line for each host.
func (c *call) record(event string, answer reply, err error) {
	if c.options.Audit == "" || event == "refused" && errors.As(err, new(*inputNeededError)) {
		return
	}
	text := func(name string) string { return argument[string](c.arguments, name) }
	short := func(value string) string { return strings.ToValidUTF8(value[:min(len(value), 4096)], "") }
	entry := audit.Entry{
		ID: c.id, Event: event, Tool: c.tool.name, Sudo: argument[bool](c.arguments, "sudo"),
		Host:    short(cmp.Or(text("host"), strings.Join(argument[[]string](c.arguments, "hosts"), ","))),
		Session: short(cmp.Or(text("session"), text("name"))), Task: short(text("task_id")),
	}
	if event != "end" {
		for _, f := range c.tool.fields {
			if f.path && text(f.name) != "" {
				entry.Paths = append(entry.Paths, short(text(f.name)))
			}
		}
		if command := text("command"); command != "" {
			entry.SetCommand(command)
		}
	}
	// Other errors can quote a file or a program.
	switch refusal := policy.RefusalError(""); {
	case event == "start":
	case errors.As(err, &refusal):
		entry.Outcome = err.Error()
	case c.client.Err() != nil:
		entry.Outcome = "cancelled by the client"
	case err != nil:
		entry.Outcome = "error"
	default:
		entry.Outcome = cmp.Or(answer.outcome, "ok")
	}

	members := c.members
	if members == nil {
		members = []member{{name: entry.Host, remote: c.target.Remote}}
	}
	entries := make([]audit.Entry, len(members))
	for i, m := range members {
		entries[i] = entry
		entries[i].Host, entries[i].Outcome = m.name, cmp.Or(m.result, entry.Outcome)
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
