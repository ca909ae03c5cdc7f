package integration

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// fileHosts are the kinds of account that files must work on.
var fileHosts = map[string]testbed.Options{
	"bash":      {},
	"talkative": {Shell: "tcsh", NoSFTP: true, Files: map[string]string{".cshrc": "echo welcome\nalias rm 'rm -i'\n"}},
	"busybox":   {BusyBox: true, Dropbear: true},
	"sftp":      {Config: []string{"ForceCommand internal-sftp"}},
}

// onFileHosts runs test on each of the kinds, or on all of them.
func onFileHosts(t *testing.T, disks map[string]int, test func(*testing.T, *testbed.Server), kinds ...string) {
	t.Parallel()
	for kind, options := range fileHosts {
		if len(kinds) > 0 && !strings.Contains(strings.Join(kinds, " "), kind) {
			continue
		}
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			options.Disks = disks
			test(t, testbed.Start(t, options))
		})
	}
}

func overSFTP(t *testing.T) bool { return strings.HasSuffix(t.Name(), "/sftp") }

// onHost returns the arguments of a call on the usual host, from names and values in turn.
func onHost(pairs ...any) testbed.Args {
	args := testbed.Args{"host": testbed.DefaultAlias}
	for i := 0; i < len(pairs); i += 2 {
		args[pairs[i].(string)] = pairs[i+1]
	}
	return args
}

func readFile(c *testbed.Client, path string, more ...any) testbed.Reply {
	return c.Call("ssh_read_file", onHost(append(more, "path", path)...))
}

func writeFile(c *testbed.Client, path, content string, more ...any) testbed.Reply {
	return c.Call("ssh_write_file", onHost(append(more, "path", path, "content", content)...))
}

func editFile(c *testbed.Client, path, old, replacement string, more ...any) testbed.Reply {
	return c.Call("ssh_edit_file", onHost(append(more, "path", path, "old_string", old, "new_string", replacement)...))
}

func wantPrinted(t *testing.T, s *testbed.Server, script, want string) {
	t.Helper()
	if got := strings.TrimSpace(s.Sh(script)); got != want {
		t.Errorf("%s\nprinted %q, want %q", script, got, want)
	}
}

func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestFileRead(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		c := testbed.Connect(t, s.Host)
		s.Sh(`mkdir d; printf 'one\r\ntwo\nthree' > 'd/a b'; : > d/empty; ln -s 'a b' d/link; mkfifo pipe
			seq 400000 > long; echo x > secret; chmod 0 secret; printf 'caf\351\n' > latin; head -c 300000 /dev/zero | tr '\0' x > wide; printf '\nend\n' >> wide`)
		readFile(c, "~/d/link").WantMatch("(?m)^ +1\tone\n +2\ttwo\n +3\tthree\n.some lines end in CRLF.\n?$")
		readFile(c, "d/a b", "offset", 2, "limit", 1).Want("", "2\ttwo", "offset=3").WantNot("one", "three")
		readFile(c, "d/a b", "offset", -1).WantMatch("^ +3\tthree\n.some lines")
		readFile(c, "d/a b", "offset", 9).Want("", "ends before line 9")
		readFile(c, "d/empty").Want("", "empty")
		readFile(c, "latin").Want("", "café")
		readFile(c, "d").Want("", "a b", "empty", "link")
		readFile(c, "wide").Want("", "line cut", "offset=2")
		readFile(c, "wide", "offset", 2).Want("", "2\tend")

		if r := readFile(c, "long").Want("", "1\t1\n", "go on with offset="); len(r.Text) > 33000 {
			t.Errorf("%d bytes in one reply", len(r.Text))
		}
		readFile(c, "long", "offset", 300000, "limit", 2).Want("", "300000\t300000\n300001\t300001\n", "offset=300002")
		readFile(c, "long", "offset", -2).Want("", "\t399999\n", "\t400000").WantNot("399998")
		readFile(c, "long", "grep", "^39999[89]$", "offset", 7).WantMatch("^399998\t399998\n399999\t399999\n?$")
		readFile(c, "long", "grep", "(").WantError("grep")

		readFile(c, "missing").WantError("missing", "no such file")
		readFile(c, "secret").WantError("secret", "permission denied")
		readFile(c, "pipe").WantError("not a regular file")
		readFile(c, "/dev/zero").WantError("not a regular file")

		var picture bytes.Buffer
		_ = png.Encode(&picture, &image.Gray{Pix: noise(1, 500*500), Stride: 500, Rect: image.Rect(0, 0, 500, 500)})
		s.WriteFile("plot", picture.String())
		if r := readFile(c, "plot"); len(r.Images) != 1 || r.Images[0].MIMEType != "image/png" || !bytes.Equal(r.Images[0].Data, picture.Bytes()) {
			t.Errorf("no picture in %q", r.Text)
		}
		s.WriteFile("blob", "\x00\x01\x02")
		readFile(c, "blob").Want("", "binary", "3 bytes", "sftp_download")
		s.WriteFile("dos", "#!/bin/sh\r\ntrue\r\n")
		readFile(c, "dos").Want("", "[lines end in CRLF]")
		readFile(c, "latin").WantNot("CRLF", "NUL")
		readFile(c, "~tester/x").WantError("~user is not expanded")
		writeFile(c, "~tester/x", "").WantError("~user is not expanded")
		writeFile(c, "./~tester", "").Want("", "created")
	})
}

func TestFileLogWithNULs(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		c := testbed.Connect(t, s.Host)
		for _, hole := range []int{3, 20_000, 300_000, 3 << 20} {
			s.WriteFile("log", strings.Repeat("\x00", hole)+"one\ntw\x00\x00o\nthree\n")
			readFile(c, "log").Want("", "1\tone\n", "2\ttwo\n", "NUL bytes")
			readFile(c, "log", "grep", "^one").Want("", "1\tone\n").WantNot("two")
			readFile(c, "log", "offset", -1).Want("", "\tthree\n").WantNot("two")
		}
		s.Sh("head -c 300000 /dev/zero > zeros; seq 1000 > n; tar -cf n.tar n; gzip n")
		for _, name := range []string{"zeros", "n.tar", "n.gz", "/bin/sh"} {
			readFile(c, name).Want("", "[binary file")
		}
	}, "bash", "busybox", "sftp")
}

func TestFileEditShowsTheChange(t *testing.T) {
	t.Parallel()
	side := strings.Repeat("x", 20_000)
	s := testbed.Start(t, testbed.Options{Files: map[string]string{"wide": "top\n" + side + "KEY" + side + "\n", "a": "aaa"}})
	c := testbed.Connect(t, s.Host)
	if r := editFile(c, "wide", "KEY", "NEW").WantMatch("@@ -2 \\+2 @@\n-…x+KEYx+…\n\\+…x+NEWx+…"); len(r.Text) > 2500 {
		t.Errorf("%d bytes of diff", len(r.Text))
	}
	editFile(c, "a", "aa", "b").WantError("2 overlapping matches, starting with line 1;")
	s.Sh("seq 700000 > long")
	editFile(c, "long", "\n654321\n", "\nmid\n").Want("", "@@ -654317,", "-654321\n", "+mid\n")
}

func TestFileEndOfAHugeLog(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		s.Sh(`seq 100000 > log; dd if=/dev/null of=log bs=1048576 seek=5120 2>/dev/null; printf '\na\nb\nc\n' >> log`)
		c := testbed.Connect(t, s.Host)
		readFile(c, "log", "offset", -2).WantMatch("^ +-2\tb\n +-1\tc\n?$")
		editFile(c, "log", "a", "b").WantError("16 MiB")
	}, "bash", "sftp")
}

func TestFileWithNoStatedSize(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		if _, err := os.Stat("/proc/kallsyms"); err != nil {
			t.Skip("needs /proc/kallsyms")
		}
		c, local := testbed.Connect(t, s.Host), testbed.TempDir(t)+"/symbols"
		want := s.Sh("cat /proc/kallsyms")
		lines := strings.Split(strings.TrimSpace(want), "\n")
		readFile(c, "/proc/kallsyms", "offset", -1).Want("", fmt.Sprintf("%d\t%s", len(lines), lines[len(lines)-1]))
		download(c, "/proc/kallsyms", local).Want("done")
		if got := testbed.ReadFile(t, local); strings.TrimSpace(got) != strings.TrimSpace(want) {
			t.Errorf("got %d bytes of %d", len(got), len(want))
		}
	}, "bash", "sftp")
}

func TestFileWriteAndEdit(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		c := testbed.Connect(t, s.Host)
		const odd, content = "new/-it's $(touch x)\n\\ é", "a\\n'$HOME'\x01\x7f %s\n\n"
		writeFile(c, odd, content).Want("", "created")
		if got := s.ReadFile(odd); got != content || s.Exists("x") {
			t.Errorf("wrote %q", got)
		}
		writeFile(c, "empty", "").Want("", "0 bytes")
		writeFile(c, "script", "one\ntwo\ntwo\n", "mode", "0750").Want("")
		writeFile(c, "script", "", "mode", "rwx").WantError("octal")
		writeFile(c, "new", "").WantError("new", "is a directory")
		writeFile(c, "script/x", "").WantError("script/x")

		s.ShAsRoot("chgrp team script")
		s.Sh("ln -s script link; ln -s made dangling; echo keep > locked; chmod 444 locked")
		editFile(c, "link", "one", "1").Want("", "-one\n+1\n")
		editFile(c, "link", "two", "2").WantError("2 matches")
		editFile(c, "link", "three", "3").WantError("not found")
		editFile(c, "link", "two", "2", "replace_all", true).Want("", "2 replacements")
		editFile(c, "missing", "a", "b").WantError("no such file")
		editFile(c, "locked", "keep", "lose").WantError("locked", "permission denied")
		writeFile(c, "dangling", "through").Want("")
		wantPrinted(t, s, "stat -c '%a %G' script; readlink link; cat script made locked", "750 team\nscript\n1\n2\n2\nthroughkeep")

		if !overSFTP(t) {
			s.Sh("ln script twin; mkdir shut; echo old text > shut/f; chmod 555 shut")
			editFile(c, "twin", "1\n2\n", "").Want("")
			editFile(c, "shut/f", "old", "much newer").Want("")
			wantPrinted(t, s, "cat script shut/f; stat -c '%a %h' script; chmod 755 shut", "2\nmuch newer text\n750 2")
		}
		wantPrinted(t, s, "find . -name '.sshmcp-*'", "")
	})
}

// The host takes the unchanged ends of a large file from its own copy.
func TestFileEditsAnywhereInALargeFile(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		c := testbed.Connect(t, s.Host)
		random := rand.New(rand.NewPCG(3, 4))
		filler := func() string { return strings.Repeat("é=\n", []int{0, 1, 8192, 30_000}[random.IntN(4)]) }
		for range 12 {
			mark, replacement := "<>", []string{"", "é=\n", "<<>>", "\x00"}[random.IntN(4)]
			content := filler() + mark + filler() + []string{"", mark}[random.IntN(2)] + filler()
			s.WriteFile("f", content)
			editFile(c, "f", mark, replacement, "replace_all", true).Want("")
			if got, want := s.ReadFile("f"), strings.ReplaceAll(content, mark, replacement); got != want {
				t.Fatalf("an edit at byte %d of %d left %d bytes that differ from the %d wanted", strings.Index(content, mark), len(content), len(got), len(want))
			}
		}
	}, "bash", "busybox")
}

func TestFileEditsAtOnceAllLand(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, s.Host)
	s.WriteFile("f", "a b c d e f")
	var calls []*testbed.Pending
	for letter := range strings.FieldsSeq("a b c d e f") {
		calls = append(calls, c.Start("ssh_edit_file", onHost("path", "f", "old_string", letter, "new_string", strings.ToUpper(letter))))
	}
	for _, call := range calls {
		call.Wait().Want("")
	}
	wantPrinted(t, s, "cat f", "A B C D E F")
}

func TestFileChangedDuringAnEdit(t *testing.T) {
	t.Parallel()
	// Staging the new content starts with mkdir, which here stands for another writer.
	s := testbed.Start(t, testbed.Options{Files: map[string]string{
		"bin/mkdir": "#!/bin/sh\necho theirs >> ~/f\nexec /bin/mkdir \"$@\"\n", "f": "ours\n",
	}})
	editFile(testbed.Connect(t, s.Host), "f", "ours", "edited").WantError("changed by something else")
	if got := s.ReadFile("f"); !strings.HasPrefix(got, "ours\ntheirs\n") {
		t.Errorf("f = %q", got)
	}
}

func TestFileChangedAndRestoredDuringAnEdit(t *testing.T) {
	t.Parallel()
	content := "ours\n" + strings.Repeat("kept\n", 20_000)
	// This tail sees another version of the same size, and then the file is as it was.
	s := testbed.Start(t, testbed.Options{Files: map[string]string{"bin/tail": "#!/bin/sh\n/bin/tail \"$@\" | tr k s\n", "f": content}})
	editFile(testbed.Connect(t, s.Host), "f", "ours", "edited").WantError("changed by something else")
	if s.ReadFile("f") != content {
		t.Error("the file has changed")
	}
}

func TestFileOnAFullDisk(t *testing.T) {
	onFileHosts(t, map[string]int{"~/small": 256 << 10}, func(t *testing.T, s *testbed.Server) {
		s.WriteFile("small/f", "old")
		writeFile(testbed.Connect(t, s.Host), "small/f", strings.Repeat("x", 1<<20)).WantError("small/f", "no space left")
		wantPrinted(t, s, "ls -A small; cat small/f", "f\nold")
	}, "bash", "busybox", "sftp")
}

func TestFileInASession(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, s.Host)
	c.Call("ssh_connect", onHost("name", "work")).Want("")
	c.Exec("mkdir sub && cd sub", testbed.Args{"session": "work"}).Want("exit 0")
	writeFile(c, "here", "1", "session", "work").Want("")
	writeFile(c, "~/home", "2", "session", "work").Want("")
	download(c, "here", testbed.TempDir(t), "session", "work").Want("done", "1 file")
	wantPrinted(t, s, "cat sub/here home", "12")
}

func TestFileWithSudo(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{Sudoers: "tester ALL=(ALL) ALL", Password: "open sesame"})
	askpass := testbed.WriteFile(t, testbed.TempDir(t)+"/askpass", "#!/bin/sh\necho open sesame\n", 0o755)
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{s.Host}, Flags: []string{"--askpass", askpass}})
	s.ShAsRoot("echo port=1 > /etc/app.conf; chown other:other /etc/app.conf; chmod 600 /etc/app.conf")
	readFile(c, "/etc/app.conf").WantError("permission denied", "sudo")
	editFile(c, "/etc/app.conf", "1", "2", "sudo", true).Want("", "+port=2")
	readFile(c, "/etc/app.conf", "sudo", true).Want("", "port=2")
	writeFile(c, "~/by-root", "x", "sudo", true).Want("")
	wantPrinted(t, s, "stat -c '%a %U' /etc/app.conf by-root; cat by-root", "600 other\n644 root\nx")
}

// Where there is a shell, files go through it, so its paths are the only ones.
func TestFilePathsAreTheShellsWhereSFTPIsRootedElsewhere(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{NoSFTP: true, Config: []string{"Subsystem sftp internal-sftp -d /tmp"}})
	c := testbed.Connect(t, server.Host)
	c.Call("ssh_write_file", testbed.Args{"host": server.Alias, "path": "written", "content": "one\n"}).Want("done")
	local := testbed.WriteFile(t, c.Dir+"/local", "two\n", 0o644)
	c.Call("sftp_upload", testbed.Args{"host": server.Alias, "local_path": local, "remote_path": "~/sent"}).Want("done")
	c.Exec("cat written sent").WantOutput("one\ntwo\n")
}
