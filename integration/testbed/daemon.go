package testbed

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const systemPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A tethered process ends when its standard input closes, which also happens
// if the test's own process is killed.
type tethered struct {
	stdin io.Closer
	pid   int
	done  chan struct{}
}

func tether(t TB, log string, env []string, argv ...string) *tethered {
	t.Helper()
	out, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	check(t, err)
	defer out.Close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{systemPath}, env...), out, out
	detach(cmd)
	stdin, err := cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	p := &tethered{stdin: stdin, pid: cmd.Process.Pid, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // the log says more than the status
	}()
	return p
}

func (p *tethered) stop() {
	_ = p.stdin.Close()
	<-p.done
}

func closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// untilEOF runs its arguments until they end or standard input does.
const untilEOF = `exec 3<&0; { read -r _ <&3; kill $$; } & exec "$@" 3<&- </dev/null`

// startDaemon reports false if the port was taken.
func (s *Server) startDaemon() bool {
	s.t.Helper()
	command, ready := s.sshdCommand, "Server listening on"
	if s.options.Dropbear {
		command, ready = s.dropbearCommand, "Not backgrounding"
	}
	before := len(s.Log())
	argv := command()
	if s.jail == nil {
		argv = append([]string{"/bin/sh", "-c", untilEOF, "sh"}, argv...)
	}
	s.daemon = tether(s.t, s.logPath(), nil, s.inside(0, argv...)...)
	Eventually(s.t, "the daemon starts", func() bool {
		return closed(s.daemon.done) || strings.Contains(s.Log()[before:], ready)
	})
	log := s.Log()[before:]
	if !strings.Contains(log, ready) && !strings.Contains(log, "already in use") {
		s.t.Fatalf("the daemon did not start:\n%s", log)
	}
	return strings.Contains(log, ready)
}

// ViaOpenSSH reports whether this whole run forces sshmcp to dial through OpenSSH.
func ViaOpenSSH() bool { return os.Getenv("TEST_VIA_OPENSSH") != "" }

func (s *Server) sshdCommand() []string {
	sshd, o := Need(s.t, "sshd"), s.options
	// sshd takes the first value of a keyword, and a Match block runs to the end.
	match := slices.IndexFunc(o.Config, func(line string) bool { return strings.HasPrefix(line, "Match ") })
	if match < 0 {
		match = len(o.Config)
	}
	lines := slices.Concat(o.Config[:match], []string{
		"ListenAddress " + s.Addr(), "PidFile none", "LogLevel VERBOSE", "StrictModes no",
		"AuthorizedKeysFile $DIR/authorized_keys", "PermitRootLogin yes", "UsePAM no",
		"KbdInteractiveAuthentication no", "PrintMotd no", "AcceptEnv LANG LC_*",
	})
	for _, keyType := range o.hostKeyTypes() {
		lines = append(lines, "HostKey $DIR/host_"+keyType)
	}
	if o.Password == "" {
		lines = append(lines, "PasswordAuthentication no")
	}
	if o.ViaOpenSSH || ViaOpenSSH() {
		lines = append(lines, "KexAlgorithms sntrup761x25519-sha512@openssh.com")
	}
	ownSFTP := slices.ContainsFunc(o.Config, func(line string) bool { return strings.HasPrefix(line, "Subsystem sftp") })
	if !o.NoSFTP && !o.NoSFTPServer && !ownSFTP {
		lines = append(lines, "Subsystem sftp "+s.sftpServer())
	}
	if s.jail == nil {
		lines = append(lines, "SetEnv HOME=$DIR/home ZDOTDIR=$DIR/home "+s.marker(), "PermitUserRC no")
	}
	// Since 9.8, sshd bans an address that fails to log in, as tests do on purpose.
	if out, _ := exec.Command(sshd, "-o", "PerSourcePenalties=no", "-V").CombinedOutput(); !strings.Contains(string(out), "Bad configuration") {
		lines = append(lines, "PerSourcePenalties no")
	}
	config := strings.ReplaceAll(strings.Join(append(lines, o.Config[match:]...), "\n"), "$DIR", s.Dir)
	return []string{sshd, "-D", "-E", s.logPath(), "-f", WriteFile(s.t, filepath.Join(s.Dir, "sshd_config"), config+"\n", 0o644)}
}

// sftpServer prefers the program, which starts through the login shell as it
// does on most hosts.
func (s *Server) sftpServer() string {
	if path := sftpServerPath(); path != "" && !s.options.BusyBox {
		return path
	}
	return "internal-sftp"
}

func sftpServerPath() string {
	for _, dir := range []string{"/usr/lib/openssh", "/usr/libexec/openssh", "/usr/lib/ssh", "/usr/libexec"} {
		if path, err := exec.LookPath(dir + "/sftp-server"); err == nil {
			return path
		}
	}
	return ""
}

func (s *Server) dropbearCommand() []string {
	argv := []string{Need(s.t, "dropbear"), "-F", "-E", "-m", "-p", s.Addr(), "-P", "/run/dropbear.pid"}
	for _, keyType := range s.options.hostKeyTypes() {
		key := filepath.Join(s.Dir, "host_"+keyType)
		if out, err := exec.Command(Need(s.t, "dropbearconvert"), "openssh", "dropbear", key, key+".dropbear").CombinedOutput(); err != nil {
			s.t.Fatalf("dropbearconvert: %v\n%s", err, out)
		}
		argv = append(argv, "-r", key+".dropbear")
	}
	if s.options.Password == "" {
		argv = append(argv, "-s")
	}
	return argv
}

func (s *Server) logPath() string { return filepath.Join(s.Dir, "log") }

// Log returns what the daemon has logged.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.logPath()) // absent until the daemon starts
	return string(log)
}

var loginLine = regexp.MustCompile(`Accepted \S+ for |auth succeeded`)

// Logins counts the successful logins so far.
func (s *Server) Logins() int { return len(loginLine.FindAllString(s.Log(), -1)) }

// Stop kills the daemon and its connections. The account's processes live on.
func (s *Server) Stop() {
	s.t.Helper()
	s.needJail()
	Eventually(s.t, "the daemon is gone", func() bool {
		daemons := slices.DeleteFunc(s.allProcesses(), func(p Process) bool { return !p.daemon })
		s.Kill(daemons...)
		return len(daemons) == 0
	})
	s.daemon.stop()
}

// Restart stops the daemon, if it runs, and starts it again on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	Eventually(s.t, fmt.Sprint("port ", s.Port, " is free again"), s.startDaemon)
}

// Reboot ends every process of the server, and starts it with a new boot ID.
// Only Dir, with the home, keeps its files.
func (s *Server) Reboot() {
	s.t.Helper()
	s.needJail()
	s.jail.stop()
	s.jail = newJail(s)
	s.Restart()
}
