package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// launchCapped starts an sshmcp that must stay under 100 MB, and whose calls
// are answered with "running" if they take over 30 seconds.
func launchCapped(t *testing.T, hosts ...testbed.Host) (c *testbed.Client, checkMemory func()) {
	c = testbed.Launch(t, testbed.Config{Hosts: hosts, Flags: []string{"--max-wait=30s"}, Unrecorded: true})
	c.CapMemory()
	return c, func() {
		t.Helper()
		limit := 100 << 20
		if testbed.Race() {
			limit *= 5
		}
		if peak := c.PeakRSS(); peak > limit {
			t.Errorf("sshmcp held %d MB", peak>>20)
		}
	}
}

func TestFileOverTheLimitIsRefused(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		const limit = 16 << 20
		link := testbed.NewRelay(t, s.Host, 0)
		c, checkMemory := launchCapped(t, link.Host)
		for _, size := range []int64{limit + 1, 64 << 30} {
			s.WriteFile("big", "old\n")
			if err := os.Truncate(s.Path("big"), size); err != nil {
				t.Fatal(err)
			}
			editFile(c, "big", "old", "new").WantError("big", "over the limit of 16 MiB", "use sftp_upload or a command")
		}
		// The result would have 10 GB.
		small := strings.Repeat("a", 100_000)
		s.WriteFile("small", small)
		editFile(c, "small", "a", small, "replace_all", true).WantError("small", "the result would be over the limit of 16 MiB")
		checkMemory()

		if !overSFTP(t) {
			writeFile(c, "small", strings.Repeat("b", limit+1)).WantError("small", "over the limit of 16 MiB")
		}
		if up, down := link.Bytes(); up+down > 1<<20 || s.ReadFile("small") != small {
			t.Errorf("%d bytes crossed the link, or the file changed", up+down)
		}
	}, "bash", "sftp")
}

// nest makes a chain of directories below dir. Its path may be longer than any system call takes.
func nest(t *testing.T, dir string, depth int) {
	const name = "directory"
	root, err := os.OpenRoot(dir)
	for ; err == nil && depth > 0; depth-- {
		parent := root
		if err = parent.Mkdir(name, 0o755); err == nil {
			root, err = parent.OpenRoot(name)
		}
		_ = parent.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	_ = root.Close()
}

func TestTransferOfATreeOverTheDepthLimitIsRefused(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		c, checkMemory := launchCapped(t, s.Host)
		for name, depth := range map[string]int{"deepest": 256, "deeper": 257, "abyss": 3000} {
			local, back := testbed.TempDir(t), testbed.TempDir(t)
			s.Sh("mkdir " + name)
			nest(t, s.Path(name), depth)
			nest(t, local, depth)
			if depth == 256 {
				upload(c, local, "sent", "dry_run", true).Want("done")
				download(c, name, back, "dry_run", true).Want("done")
				continue
			}
			upload(c, local, "sent").WantError(local, "over 256 directories deep", "exclude")
			download(c, name, back).WantError(name, "over 256 directories deep", "exclude")
			upload(c, back, name, "delete", true).WantError(name, "over 256 directories deep")
			if wantEntries(t, back, ""); s.Exists("sent") || !s.Exists(name+"/directory") {
				t.Error("a refused transfer changed the host")
			}
		}
		checkMemory()
	}, "bash", "busybox", "sftp")
}
