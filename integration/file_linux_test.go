package integration

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func TestFileKeepsItsAccessList(t *testing.T) {
	t.Parallel()
	// The kernel's form of user::rwx, user:4244:r--, group::---, mask::r--, other::---.
	const attribute, list = "system.posix_acl_access", "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\x94\x10\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	s := testbed.Start(t, testbed.Options{Disks: map[string]int{"~/disk": 1 << 20}})
	c := testbed.Connect(t, s.Host)
	s.Sh("echo old > disk/f; chmod 4700 disk/f")
	if err := unix.Setxattr(s.Path("disk/f"), attribute, []byte(list), 0); err != nil {
		testbed.Skip(t, "access lists on tmpfs")
	}
	for _, content := range []string{"new", ""} {
		writeFile(c, "disk/f", content).Want("done replaced")
		got := make([]byte, len(list))
		if _, err := unix.Getxattr(s.Path("disk/f"), attribute, got); string(got) != list {
			t.Errorf("after writing %q, the list is %q: %v", content, got, err)
		}
		wantPrinted(t, s, "stat -c %a disk/f", "4740")
	}
}
