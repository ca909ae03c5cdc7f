package integration

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func upload(c *testbed.Client, local, remote string, more ...any) testbed.Reply {
	return c.Call("sftp_upload", onHost(append(more, "local_path", local, "remote_path", remote)...))
}

func download(c *testbed.Client, remote, local string, more ...any) testbed.Reply {
	return c.Call("sftp_download", onHost(append(more, "local_path", local, "remote_path", remote)...))
}

// localTree makes a directory with the files, each holding its own name.
func localTree(t *testing.T, names ...string) string {
	dir := testbed.TempDir(t)
	for _, name := range names {
		testbed.WriteFile(t, filepath.Join(dir, name), name, 0o644)
	}
	return dir
}

// treeFacts describes all that a copy keeps of each entry below root.
func treeFacts(t *testing.T, root string) map[string]string {
	t.Helper()
	facts := map[string]string{}
	err := filepath.Walk(root, func(p string, info fs.FileInfo, err error) error {
		if err != nil || p == root {
			return err
		}
		fact := fmt.Sprint(info.Mode(), info.ModTime().Unix())
		if info.Mode().IsRegular() {
			fact += fmt.Sprintf(" %x", sha256.Sum256([]byte(testbed.ReadFile(t, p))))
		} else if !info.IsDir() {
			fact, err = os.Readlink(p)
		}
		facts[p[len(root)+1:]] = fact
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return facts
}

func wantSameTree(t *testing.T, got, want string) {
	t.Helper()
	a, b := treeFacts(t, got), treeFacts(t, want)
	for _, name := range slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))) {
		if a[name] != b[name] {
			t.Fatalf("%s: %q is %q, want %q", got, name, a[name], b[name])
		}
	}
}

func wantEntries(t *testing.T, root, want string) {
	t.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(treeFacts(t, root))), " "); got != want {
		t.Errorf("%s holds %q, want %q", root, got, want)
	}
}

// scramble makes random changes to the tree at dir.
func scramble(t *testing.T, random *rand.Rand, dir string, depth int) {
	names := []string{"a", "b c", "-rf", "it's", `"q"`, "new\nline", "日本", "$(x)`y`", `back\slash`, "*", ".dot", "bad\xff\x81", " ", strings.Repeat("long", 40)}
	for range 7 - depth {
		p := filepath.Join(dir, names[random.IntN(len(names))])
		kind := random.IntN(10)
		if info, err := os.Lstat(p); err == nil && (!info.IsDir() || kind >= 3) {
			_ = os.RemoveAll(p)
		}
		var err error
		switch {
		case kind < 3:
			if err = os.MkdirAll(p, 0o700); depth < 3 && random.IntN(5) > 0 {
				scramble(t, random, p, depth+1)
			}
			_ = os.Chmod(p, []fs.FileMode{0o755, 0o700, 0o775}[random.IntN(3)])
		case kind == 3:
			err = os.Symlink([]string{filepath.Base(p), "..", "/nowhere", "a", "-x\n"}[random.IntN(5)], p)
		case kind > 4:
			size := []int{0, 1, 512, 5000, 70_000, 300_000, 1 << 20, 2<<20 + 1}[random.IntN(8-depth)]
			testbed.WriteFile(t, p, string(noise(byte(random.Int()), size)), 0o600)
			err = os.Chmod(p, []fs.FileMode{0o644, 0o600, 0o755, 0o444}[random.IntN(4)])
		}
		if err != nil {
			t.Fatal(err)
		}
		if kind < 3 || kind > 4 {
			_ = os.Chtimes(p, time.Time{}, time.Unix(1e9+random.Int64N(1e8), random.Int64N(1e9)))
		}
	}
}

func TestTransferRandomTrees(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		c := testbed.Connect(t, s.Host)
		random := rand.New(rand.NewPCG(7, uint64(len(t.Name()))))
		src, back := testbed.TempDir(t), testbed.TempDir(t)+"/made/back"
		for range 8 {
			scramble(t, random, src, 0)
			upload(c, src, "made/copy", "delete", true).Want("done").WantNot("failed")
			wantSameTree(t, s.Path("made/copy"), src)
			download(c, "made/copy/", back, "delete", true).Want("done").WantNot("failed")
			wantSameTree(t, back, src)
			upload(c, src, "made/copy").Want("done 0 files")
			download(c, "made/copy", back).Want("done 0 files")
		}
	})
}

func TestTransferOneFile(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		c, dir := testbed.Connect(t, s.Host), localTree(t, "f", "tree/x", "clash/f/x")
		s.Sh("mkdir -p in shut clash/f; chmod 555 shut; echo old > real; ln -s real link; mkfifo pipe; echo > secret; chmod 0 secret")
		s.ShAsRoot("chgrp team real")
		upload(c, dir+"/f", "in").Want("done 1 file", "1 byte", s.Home+"/in/f")
		upload(c, dir+"/f", "~/deep/er/g").Want("done")
		upload(c, dir+"/f", "link").Want("done")
		wantPrinted(t, s, "cat in/f deep/er/g real; readlink link; stat -c %G real", "fffreal\nteam")
		_ = os.Link(dir+"/tree/x", dir+"/twin")
		download(c, "link", dir+"/twin").Want("done")
		if got := testbed.ReadFile(t, dir+"/tree/x"); got != "f" {
			t.Errorf("the other name holds %q", got)
		}

		upload(c, dir+"/missing", "x").WantError("missing", "no such file")
		upload(c, dir+"/f", "shut").WantError("shut/f", "permission denied")
		upload(c, dir+"/f", "clash").WantError("clash/f", "is a directory")
		upload(c, dir+"/tree", "real").WantError("real", "not a directory")
		upload(c, dir+"/f", "pipe").WantError("not a regular file")
		download(c, "missing", dir+"/x").WantError("missing", "no such file")
		download(c, "secret", dir+"/f").WantError("secret", "permission denied")
		download(c, "in/f", dir+"/clash").WantError("clash/f", "is a directory")
		download(c, "pipe", dir).WantError("not a regular file")
		download(c, "/dev/zero", dir).WantError("not a regular file")
		wantEntries(t, dir, "clash clash/f clash/f/x f tree tree/x twin")
		wantPrinted(t, s, "find . -name '.sshmcp-*'", "")
	})
}

func TestTransferSeesAnEditInTheSameSecond(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		c, src, back := testbed.Connect(t, s.Host), testbed.TempDir(t), testbed.TempDir(t)
		for _, content := range []string{"1", "2", "3"} {
			testbed.WriteFile(t, src+"/f", content, 0o644)
			upload(c, src, "up").Want("done 1 file")
		}
		for _, content := range []string{"1", "2", "3"} {
			s.WriteFile("down/f", content)
			download(c, "down", back).Want("done 1 file")
		}
	}, "bash", "busybox", "sftp")
}

func TestTransferFilters(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		c := testbed.Connect(t, s.Host)
		src := localTree(t, "main.go", "a.log", "build/out", "web/build/kept", "web/x.tmp", ".git/HEAD", "notes.md")
		testbed.WriteFile(t, src+"/.gitignore", "*.log\r\nbuild/\r\n", 0o644)
		testbed.WriteFile(t, src+"/web/.gitignore", "*.tmp\n!build\n", 0o644)
		const kept = ".gitignore main.go web web/.gitignore web/build web/build/kept"
		filters := []any{"gitignore", true, "exclude", []string{"*.md"}}

		upload(c, src, "copy", append(filters, "dry_run", true)...).Want("done", "dry run", "main.go").WantNot("a.log")
		if s.Exists("copy") {
			t.Error("a dry run made the destination")
		}
		upload(c, src, "copy", filters...).Want("done 4 files")
		wantEntries(t, s.Path("copy"), kept)
		upload(c, src, "all").Want("done 9 files")
		back := testbed.TempDir(t)
		download(c, "all", back, filters...).Want("done 4 files")
		wantEntries(t, back, kept)

		s.Sh("cd copy; mkdir -p old/deep mixed build; touch old/deep/x mixed/x mixed/y.log build/theirs; ln -s ../all away")
		upload(c, src, "copy", append(filters, "delete", true, "dry_run", true)...).Want("done", "5 to delete")
		upload(c, src, "copy", append(filters, "delete", true)...).Want("done", "5 deleted", "copy/old", "copy/mixed/x", "copy/away")
		wantEntries(t, s.Path("copy"), ".gitignore build build/theirs main.go mixed mixed/y.log web web/.gitignore web/build web/build/kept")
		wantSameTree(t, s.Path("all"), src)

		for _, above := range []string{"~", "~/copy/..", s.Dir} {
			upload(c, src, above, "delete", true, "dry_run", true).WantError("delete is refused")
		}
		upload(c, src, "copy", "exclude", []string{"[a"}).WantError("[a")
	}, "bash", "busybox", "sftp")
}

func TestTransferGoesOnPastFailures(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		c, dir := testbed.Connect(t, s.Host), localTree(t, "extra", "shut/precious")
		s.Sh(`mkdir -p t/shut "t/é's"; cd t; echo 1 > ok; ln ok twin; echo 2 > secret; mkfifo pipe; chmod 0 secret shut "é's"`)
		download(c, "t", dir, "delete", true).WantError("2 files", "t/secret: permission denied", "t/shut: permission denied", "skipped", "t/pipe", "nothing is deleted")
		wantEntries(t, dir, "extra ok shut shut/precious twin")
		download(c, "t", dir, "delete", true, "exclude", []string{"shut", "secret", "é*"}).Want("done", "1 deleted")

		s.Sh("chmod 755 t/*; mkdir -p u/ok")
		upload(c, dir, "u").WantError("u/ok: is a directory")
		wantEntries(t, s.Path("u"), "ok shut shut/precious twin")
	}, "bash", "busybox", "sftp")
}

func TestTransferToAFullDisk(t *testing.T) {
	onFileHosts(t, map[string]int{"~/small": 4 << 20}, func(t *testing.T, s *testbed.Server) {
		c, dir := testbed.Connect(t, s.Host), localTree(t, "z")
		testbed.WriteFile(t, dir+"/big", string(noise(1, 9<<20)), 0o644)
		testbed.WriteFile(t, dir+"/fits", string(noise(2, 2<<20)), 0o644)
		s.WriteFile("small/big", "old")
		upload(c, dir+"/big", "small").WantError("small/big", "no space left")
		upload(c, dir, "small").WantError("2 files", "small/big", "no space left")
		wantPrinted(t, s, "ls -A small; cat small/big", "big\nfits\nz\nold")
	}, "bash", "busybox", "sftp")
}

func TestTransferGuard(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{})
	home := localTree(t, ".ssh/id", ".ssh/id.pub", "repo/.git/config", "repo/x")
	_ = os.Symlink(".ssh/config", home+"/dangling")
	_ = os.Symlink("../.ssh", home+"/repo/keys")
	before := treeFacts(t, home+"/.ssh")
	config := testbed.Config{Hosts: []testbed.Host{s.Host}, Env: []string{"HOME=" + home}, Dir: home}
	c := testbed.Launch(t, config)
	s.Sh("mkdir -p t/.ssh t/repo/.git/hooks t/repo/keys; touch f t/ok t/.ssh/config t/repo/.git/hooks/x t/repo/.mcp.json t/repo/keys/config")

	for _, local := range []string{"~/.ssh/config", ".ssh", "repo/../.ssh/config", "repo/keys/../.profile", "dangling", "repo/keys/config", "repo/.git/hooks/x"} {
		download(c, "f", local).WantError("guarded")
	}
	download(c, "t", "~").WantError("skipped", ".ssh", ".git", ".mcp.json", "keys: not a directory")
	download(c, "t", "~", "delete", true).WantError("delete is refused")
	wantEntries(t, home+"/repo", ".git .git/config keys x")
	if !maps.Equal(treeFacts(t, home+"/.ssh"), before) {
		t.Error("~/.ssh changed")
	}
	for _, local := range []string{"~/.ssh/id", "repo/keys/id", s.KeyFile} {
		upload(c, local, "taken").WantError("guarded")
	}
	upload(c, "~/.ssh/id.pub", "pub").Want("done")
	upload(c, "~", "all").Want("done", "skipped", ".ssh")
	if s.Exists("all/.ssh") || s.Exists("taken") {
		t.Error("a key left the machine")
	}

	// What sshmcp runs or trusts, in a place that is otherwise open.
	own := localTree(t, "audit.1", "startup")
	for _, name := range []string{"ask", "other-ask", "shell"} {
		testbed.WriteFile(t, own+"/"+name, "#!/bin/sh\nexit 1\n", 0o755)
	}
	_ = os.Mkdir(own+"/bin", 0o755)
	_ = os.Symlink("../between", own+"/bin/my-askpass")
	_ = os.Symlink("ask", own+"/between")
	c = testbed.Launch(t, testbed.Config{Hosts: config.Hosts, Flags: []string{"--askpass", "my-askpass", "--audit", own + "/audit"}, Env: []string{
		"PATH=" + own + "/bin:" + os.Getenv("PATH"), "SSH_ASKPASS=" + own + "/other-ask", "SHELL=" + own + "/shell", "BASH_ENV=" + own + "/startup",
	}})
	for _, name := range []string{"ask", "other-ask", "shell", "startup", "audit", "audit.1", "audit.3", "audit.lock"} {
		download(c, "f", own+"/"+name).WantError("guarded")
	}
	s.Sh("mkdir u; touch u/between u/free")
	download(c, "u", own).Want("done", "1 file", "skipped", "between")

	config.Flags, config.Dir = []string{"--local-dir", home + "/repo"}, "/"
	c = testbed.Launch(t, config)
	upload(c, home+"/repo/x", "x").Want("done")
	upload(c, home+"/ok", "x").WantError("--local-dir")
	download(c, "f", home+"/repo/keys/f").WantError("--local-dir")
	upload(c, "x", "x").WantError("absolute")
}
