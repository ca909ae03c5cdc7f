// Package policy decides what may be done on which host. It looks at hosts and
// kinds of action, never at a command's text: no filter on that holds.
package policy

import (
	"fmt"
	"slices"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// Effect is what an action does to a host.
type Effect int

// The effects, from least to most.
const (
	Reads    Effect = iota // allowed on a read-only host
	Controls               // opens or stops something, and needs no approval
	Changes                // runs, types, writes, forwards or uses sudo
)

// Limits are the person's globs over host names.
type Limits struct {
	Allow, ReadOnly, Confirm []string
}

// RefusalError is an action that the limits or the person did not allow.
type RefusalError string

func (r RefusalError) Error() string { return string(r) }

func matches(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return hosts.Match(glob, name) })
}

// Any reports whether a limit is set.
func (l Limits) Any() bool { return len(l.Allow)+len(l.ReadOnly)+len(l.Confirm) > 0 }

// Check refuses an action on the host with a name (without user and port), or
// says whether the person must approve it. isAlias tells whether the config
// names that host: any other name could be a limited host's address.
func (l Limits) Check(name string, isAlias bool, effect Effect) (confirm bool, err error) {
	switch {
	case len(l.Allow) > 0 && !matches(l.Allow, name):
		return false, RefusalError(fmt.Sprintf("%s is not allowed: the person limited sshmcp to other hosts with --allow-host. ssh_list_hosts shows them", name))
	case len(l.Allow) == 0 && l.Any() && !isAlias:
		return false, RefusalError(fmt.Sprintf("%s is not allowed: while hosts are limited, only aliases of the SSH config can be used. ssh_list_hosts shows them", name))
	case effect != Reads && matches(l.ReadOnly, name):
		return false, RefusalError(fmt.Sprintf("%s is read-only (--read-only-host), so nothing was done. Only listing, reading and downloading work there, without sudo", name))
	}
	return effect == Changes && matches(l.Confirm, name), nil
}
