package hosts

import (
	"context"
	"net"
	"testing"
)

func TestSameServerWhenNamesGetNoAnswer(t *testing.T) {
	usual := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = usual })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}}
	isSame := (&Host{HostName: "127.0.0.1", Port: 22}).SameServer(t.Context())
	for _, test := range []struct {
		other        Host
		same, refuse bool
	}{
		{Host{HostName: "::1", Port: 22}, true, false},
		{Host{HostName: "db.example", Port: 23}, false, false},
		{Host{HostName: "db.example", Port: 22}, false, true},
		{Host{HostName: "db.example", Port: 22, Jump: &Host{}}, false, false},
	} {
		if same, err := isSame(&test.other); same != test.same || (err != nil) != test.refuse {
			t.Errorf("%s: got %v and %v", test.other.Address(), same, err)
		}
	}
}
