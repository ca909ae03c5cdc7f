package hosts

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// lookUpTimeout is short, as a name behind a jump host may mean nothing here.
const lookUpTimeout = 2 * time.Second

// SameServer returns a test of whether another host has h's port, and a name or an address in common with it.
func (h *Host) SameServer(ctx context.Context) func(*Host) (bool, error) {
	own := sync.OnceValues(func() ([]netip.Addr, error) { return h.addresses(ctx) })
	return func(other *Host) (bool, error) {
		if h.Port != other.Port {
			return false, nil
		}
		if strings.EqualFold(strings.TrimSuffix(h.HostName, "."), strings.TrimSuffix(other.HostName, ".")) {
			return true, nil
		}
		ours, err := own()
		if len(ours) == 0 {
			return false, err
		}
		theirs, err := other.addresses(ctx)
		return slices.ContainsFunc(theirs, func(address netip.Addr) bool { return slices.Contains(ours, address) }), err
	}
}

// addresses returns none for a name that is unknown.
func (h *Host) addresses(ctx context.Context) ([]netip.Addr, error) {
	limited, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	found, err := net.DefaultResolver.LookupNetIP(limited, "ip", h.HostName)
	// A login would wait longer, and might get an answer.
	if direct := h.Jump == nil && h.ProxyCommand == ""; err != nil && (ctx.Err() != nil || direct && limited.Err() != nil) {
		return nil, fmt.Errorf("looking up %s took too long, so the limits on its server are not known; try again, or use an alias", h.HostName)
	}
	for i, address := range found {
		// All of these lead to this machine.
		if found[i] = address.Unmap(); found[i].IsLoopback() || found[i].IsUnspecified() {
			found[i] = netip.IPv6Loopback()
		}
	}
	return found, nil
}
