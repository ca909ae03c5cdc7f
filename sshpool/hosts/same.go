package hosts

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// lookUpTimeout is short, as a name behind a jump host may mean nothing here.
const lookUpTimeout = 2 * time.Second

// SameServer reports whether two hosts have one port, and a name or an address in common.
func SameServer(ctx context.Context, a, b *Host) bool {
	if a.Port != b.Port {
		return false
	}
	if strings.EqualFold(strings.TrimSuffix(a.HostName, "."), strings.TrimSuffix(b.HostName, ".")) {
		return true
	}
	ofA := a.addresses(ctx)
	return slices.ContainsFunc(b.addresses(ctx), func(address netip.Addr) bool { return slices.Contains(ofA, address) })
}

func (h *Host) addresses(ctx context.Context) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", h.HostName) // A name that is unknown has none.
	for i, address := range found {
		// All of these lead to this machine.
		if found[i] = address.Unmap(); found[i].IsLoopback() || found[i].IsUnspecified() {
			found[i] = netip.IPv6Loopback()
		}
	}
	return found
}
