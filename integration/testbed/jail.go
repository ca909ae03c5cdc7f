package testbed

import (
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

//go:embed init.sh
var initScript string

// A jail is a mount and a PID namespace. When its init ends, the kernel ends
// every process inside, and no other.
type jail struct {
	*tethered
	pid int // of init, as seen from outside
}

func newJail(s *Server) *jail {
	t, o := s.t, s.options
	t.Helper()
	env := []string{
		"dir=" + s.Dir, "account=" + s.User, "shell=" + s.loginShell(), "password=" + o.Password,
		"sudoers=" + o.Sudoers, "mount_flag=" + o.Mount, "bash_as_sh=" + o.BashAsSh,
		fmt.Sprint("uid=", UID), fmt.Sprint("team=", TeamGID), fmt.Sprint("other=", OtherUID),
	}
	if o.Sudoers != "" {
		Need(t, "sudo")
	}
	if o.BusyBox {
		env = append(env, "busybox="+Need(t, "busybox"))
	}
	if o.BusyBox || o.NoSFTPServer {
		env = append(env, "hidden="+sftpServerPath())
	}
	log := WriteFile(t, filepath.Join(s.Dir, "init.log"), "", 0o644)
	argv := []string{
		Need(t, "unshare"), "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "--propagation", "private",
		"/bin/sh", WriteFile(t, filepath.Join(s.Dir, "init.sh"), initScript, 0o644),
	}
	for _, path := range slices.SortedFunc(maps.Keys(o.Disks), func(a, b string) int { return len(s.remote(a)) - len(s.remote(b)) }) {
		argv = append(argv, s.remote(path), strconv.Itoa(o.Disks[path]))
	}
	j := &jail{tethered: tether(t, log, env, argv...)}
	Eventually(t, "the namespaces are ready", func() bool {
		return closed(j.done) || strings.HasSuffix(ReadFile(t, log), "ready\n")
	})
	if closed(j.done) {
		Skip(t, "mount and PID namespaces: "+ReadFile(t, log))
	}
	pids, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range pids {
		if status, _ := os.ReadFile(dir + "/status"); statusField(string(status), "PPid") == j.tethered.pid {
			j.pid, _ = strconv.Atoi(filepath.Base(dir))
			return j
		}
	}
	j.stop()
	t.Fatalf("the server's init is not in /proc")
	return nil
}

func (j *jail) root() string { return fmt.Sprintf("/proc/%d/root", j.pid) }
