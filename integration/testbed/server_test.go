package testbed

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// overSSH runs a command with OpenSSH's client and returns all that it printed.
func overSSH(t *testing.T, host Host, command string) string {
	t.Helper()
	out, _ := exec.Command(Need(t, "ssh"), "-F", WriteConfig(t, TempDir(t), "", host), "-o", "BatchMode=yes", host.Alias, command).CombinedOutput()
	return strings.TrimSpace(string(out))
}

func TestServerKinds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options       Options
		command, want string
	}{
		"plain":       {Options{Files: map[string]string{"a/b": "text"}}, "cat ~/a/b", "text"},
		"key types":   {Options{HostKeys: []string{"rsa", "ecdsa"}, ViaOpenSSH: true}, "echo in", "in"},
		"match":       {Options{Config: []string{"MaxSessions 1", "Match all", "ForceCommand echo forced"}}, "true", "forced"},
		"dropbear":    {Options{Dropbear: true}, "id -un", "tester"},
		"root":        {Options{Root: true}, "id -un; ls -A /root /home; ls -A", "root\n/home:\n\n/root:\n.bash_logout\n.bashrc\n.profile"},
		"fish":        {Options{Shell: "fish"}, "status is-command-substitution; echo $status", "1"},
		"tcsh":        {Options{Shell: "tcsh"}, "echo $?tcsh", "1"},
		"busybox":     {Options{BusyBox: true}, "command -v bash || basename $(readlink -f /bin/ls)", "busybox"},
		"small":       {Options{BusyBox: true, Dropbear: true, Root: true}, "id -u", "0"},
		"sudo":        {Options{Password: "p w", Sudoers: "tester ALL=(ALL) ALL"}, "echo 'p w' | sudo -Sp '' id -un", "root"},
		"system":      {Options{Root: true}, "test -w /usr/bin || echo safe", "safe"},
		"no sftp":     {Options{NoSFTPServer: true}, "test -x " + sftpServerPath() + " || echo none", "none"},
		"read-only":   {Options{Mount: "ro"}, "for d in ~ /tmp /var/tmp /dev/shm; do test -w $d || printf x; done", "xxxx"},
		"noexec":      {Options{Mount: "noexec", Files: map[string]string{"x": "#!/bin/sh"}}, "./x 2>/dev/null; echo $?", "126"},
		"small disks": {Options{Disks: map[string]int{"~": 65536, "~/d": 8192, "/tmp": 4096}}, "for d in d /tmp; do cat /dev/zero >$d/f 2>&-; wc -c <$d/f; done; touch x; ls .profile", "8192\n4096\n.profile"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := Start(t, c.options)
			if got := overSSH(t, s.Host, c.command); got != c.want {
				t.Errorf("%s printed %q, want %q", c.command, got, c.want)
			}
			if got := s.Logins(); got != 1 {
				t.Errorf("%d logins, want 1", got)
			}
		})
	}
}

func TestServerKeepsItsFilesToItself(t *testing.T) {
	t.Parallel()
	s := Start(t, Options{Root: true})
	for _, path := range []string{"/etc/testbed-probe", "/tmp/testbed-probe", "/root/testbed-probe"} {
		s.Sh("echo private >" + path)
		if _, err := os.Stat(path); err == nil || s.ReadFile(path) != "private\n" {
			t.Errorf("%s is not the server's alone", path)
		}
	}
}

func TestShIsTheAccount(t *testing.T) {
	t.Parallel()
	s := Start(t, Options{})
	if direct, login := s.Sh("id; pwd"), overSSH(t, s.Host, "id; pwd")+"\n"; direct != login {
		t.Errorf("Sh gives %q, and a login %q", direct, login)
	}
}

func TestServerProcesses(t *testing.T) {
	t.Parallel()
	s := Start(t, Options{})
	overSSH(t, s.Host, "sleep 300 >/dev/null 2>&1 &")
	sleeping := func() bool {
		list := s.Processes("")
		return len(list) == 1 && list[0].Command == "sleep 300"
	}
	Eventually(t, "only the sleep is left", sleeping)

	s.Stop()
	if got := overSSH(t, s.Host, "true"); !strings.Contains(got, "refused") {
		t.Errorf("a stopped server gave %q", got)
	}
	s.Restart()
	if !sleeping() {
		t.Errorf("a restart left %v", s.Processes(""))
	}

	const bootID = "cat /proc/sys/kernel/random/boot_id"
	before := overSSH(t, s.Host, bootID)
	s.Reboot()
	if after := overSSH(t, s.Host, bootID); after == before || len(after) != len(before) || len(s.Processes("sleep")) > 0 {
		t.Errorf("a reboot took the boot ID from %q to %q and left %v", before, after, s.Processes(""))
	}

	overSSH(t, s.Host, "true &")
	Eventually(t, "orphans are reaped", func() bool {
		return !strings.Contains(s.Sh("cat /proc/[0-9]*/status; true"), "zombie")
	})
}
