package testbed

import (
	"cmp"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

// Options describe a server. The zero value is OpenSSH with a bash account that
// has Debian's start-up files and logs in by key.
type Options struct {
	// These work without root.
	Port       int               // a free one by default
	Config     []string          // sshd_config lines, which win over the defaults; Match blocks may follow
	HostKeys   []string          // types as for NewKey; ed25519 by default
	Files      map[string]string // written over the home's start-up files; "#!" makes one executable
	NoSkel     bool              // start from an empty home
	NoSFTP     bool              // no sftp subsystem, though the sftp-server program stays
	ViaOpenSSH bool              // offer only a key exchange that Go lacks
	Prepare    func(*Server)     // runs once the keys and the home exist, before the daemon starts

	// These need root.
	Dropbear     bool
	Shell        string         // login shell: bash, dash, zsh, fish, tcsh or a path
	BusyBox      bool           // /bin and /usr/bin hold BusyBox alone, and there is no sftp-server
	BashAsSh     string         // /bin/sh is bash, which acts as this version, such as "4.4"
	NoSFTPServer bool           // neither the subsystem nor the program
	Root         bool           // the account is root
	Password     string         // the account's, for login and for sudo
	Sudoers      string         // such as "tester ALL=(ALL) NOPASSWD: ALL"
	Disks        map[string]int // a tmpfs of so many bytes at each path: "~", "~/small", "/tmp"
	Mount        string         // "ro" or "noexec", for the home and the temp directories
}

// The private accounts. The account that logs in is "tester" unless it is root.
const (
	UID      = 4242 // of the user and the group "tester"
	TeamGID  = 4243 // of "team", a further group of the account
	OtherUID = 4244 // of the user and the group "other", a stranger to it
)

// A Server is a running sshd or Dropbear, with one account.
type Server struct {
	Host

	// Home is the account's home. It has this path for the test too, but see Path.
	Home string
	// Dir holds Home, authorized_keys, host_TYPE and whatever else the test
	// puts there. It is the one directory that both sides see under one path.
	// Config lines may name it as $DIR.
	Dir string

	t       TB
	options Options
	uid     int
	jail    *jail // nil without root
	daemon  *tethered
}

// Start starts a server.
func Start(t TB, options Options) *Server {
	t.Helper()
	s := &Server{t: t, options: options, Dir: TempDir(t), uid: os.Getuid()}
	s.Home = filepath.Join(s.Dir, "home")
	s.Host = Host{Alias: DefaultAlias, Hostname: loopback, KeyFile: filepath.Join(TempDir(t), "id")}
	check(t, os.Chmod(s.Dir, 0o755))
	check(t, os.Mkdir(s.Home, 0o755))
	s.makeKeys()

	switch {
	case !canJail():
		if options.needRoot() {
			Skip(t, "root on Linux, for a server with private accounts")
		}
		me, err := user.Current()
		check(t, err)
		s.User = me.Username
	case options.Root:
		s.User = "root"
	default:
		s.User, s.uid = "tester", UID
	}
	s.fillHome()
	t.Cleanup(s.close)
	if canJail() {
		s.jail = newJail(s)
	}
	if options.Prepare != nil {
		options.Prepare(s)
	}
	// Another process may take the port between our look and the daemon's bind.
	Eventually(t, "the server listens", func() bool {
		s.Port = cmp.Or(options.Port, FreePort(t))
		started := s.startDaemon()
		if !started && options.Port != 0 {
			t.Fatalf("port %d is in use", s.Port)
		}
		return started
	})
	return s
}

func canJail() bool { return runtime.GOOS == "linux" && os.Getuid() == 0 }

func (o Options) needRoot() bool {
	return o.Dropbear || o.BusyBox || o.BashAsSh != "" || o.NoSFTPServer || o.Root || len(o.Disks) > 0 ||
		o.Shell+o.Password+o.Sudoers+o.Mount != ""
}

func (o Options) hostKeyTypes() []string {
	if len(o.HostKeys) == 0 {
		return []string{"ed25519"}
	}
	return o.HostKeys
}

func (s *Server) makeKeys() {
	for _, keyType := range s.options.hostKeyTypes() {
		s.HostKeys = append(s.HostKeys, NewKey(s.t, keyType, filepath.Join(s.Dir, "host_"+keyType)).PublicKey())
	}
	NewKey(s.t, "ed25519", s.KeyFile)
	WriteFile(s.t, filepath.Join(s.Dir, "authorized_keys"), ReadFile(s.t, s.KeyFile+".pub"), 0o644)
}

// Authorize adds a line to an sshd's authorized_keys.
func (s *Server) Authorize(line string) {
	s.t.Helper()
	path := filepath.Join(s.Dir, "authorized_keys")
	WriteFile(s.t, path, ReadFile(s.t, path)+strings.TrimSpace(line)+"\n", 0o644)
}

func (s *Server) fillHome() {
	if !s.options.NoSkel && !s.options.BusyBox {
		for _, name := range []string{".profile", ".bashrc", ".bash_logout"} {
			if content, err := os.ReadFile("/etc/skel/" + name); err == nil {
				s.WriteFile(name, string(content))
			}
		}
	}
	if s.options.Dropbear {
		s.WriteFile(".ssh/authorized_keys", ReadFile(s.t, s.KeyFile+".pub"))
	}
	for name, content := range s.options.Files {
		s.WriteFile(name, content)
	}
	s.own(s.Home)
}

// remote makes a path on the server absolute.
func (s *Server) remote(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.Home, strings.TrimPrefix(path, "~"))
}

// Path returns where the test finds a path of the server's, which may be
// absolute, relative to the home or start with "~". Outside the home, and with
// Options.Disks, that is under /proc, and absolute links there lead astray.
func (s *Server) Path(path string) string {
	path = s.remote(path)
	if s.jail == nil || len(s.options.Disks) == 0 && strings.HasPrefix(path, s.Dir) {
		return path
	}
	return s.jail.root() + path
}

// ReadFile returns the content of a file on the server.
func (s *Server) ReadFile(path string) string {
	s.t.Helper()
	return ReadFile(s.t, s.Path(path))
}

// Exists reports whether the server has anything at path.
func (s *Server) Exists(path string) bool {
	_, err := os.Lstat(s.Path(path))
	return err == nil
}

// WriteFile writes a file on the server, as the account's own, with any missing
// parents. Content that starts with "#!" is executable.
func (s *Server) WriteFile(path, content string) {
	s.t.Helper()
	path = s.Path(path)
	s.mkdirAll(filepath.Dir(path))
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	s.own(WriteFile(s.t, path, content, mode))
}

func (s *Server) mkdirAll(dir string) {
	if _, err := os.Stat(dir); err != nil {
		s.mkdirAll(filepath.Dir(dir))
		check(s.t, os.MkdirAll(dir, 0o755))
		s.own(dir)
	}
}

func (s *Server) own(path string) {
	if canJail() {
		check(s.t, os.Lchown(path, s.uid, s.uid))
	}
}

// Sh runs a script on the server as the account, in its home, without SSH. It
// returns the output, and fails the test if the script fails.
func (s *Server) Sh(script string) string {
	s.t.Helper()
	return s.sh(s.uid, script)
}

// ShAsRoot is Sh for root. It can write to /etc, /opt, /srv, /usr/local,
// /var/log, /run and /root, which are the server's own.
func (s *Server) ShAsRoot(script string) string {
	s.t.Helper()
	s.needJail()
	return s.sh(0, script)
}

func (s *Server) sh(uid int, script string) string {
	s.t.Helper()
	argv := s.inside(uid, "/bin/sh", "-c", "cd || exit\n"+script)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{systemPath, "HOME=" + s.Home}
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("on the server, %q: %v\n%s", script, err, out)
	}
	return string(out)
}

// inside returns the command line that runs argv on the server.
func (s *Server) inside(uid int, argv ...string) []string {
	if s.jail == nil {
		return argv
	}
	id, groups := strconv.Itoa(uid), "--clear-groups"
	if uid == UID {
		groups = "--groups=" + strconv.Itoa(TeamGID)
	}
	return append([]string{
		Need(s.t, "setpriv"), "--regid", id, groups,
		Need(s.t, "nsenter"), "--target", strconv.Itoa(s.jail.pid), "--mount", "--pid", "--setuid", id,
	}, argv...)
}

func (s *Server) needJail() {
	s.t.Helper()
	if s.jail == nil {
		Skip(s.t, "root on Linux, to control the whole server")
	}
}

func (s *Server) loginShell() string {
	if s.options.BusyBox {
		return "/bin/sh"
	}
	shell := cmp.Or(s.options.Shell, "bash")
	if strings.Contains(shell, "/") {
		return strings.ReplaceAll(shell, "$DIR", s.Dir)
	}
	return Need(s.t, shell)
}

func (s *Server) close() {
	if s.t.Failed() {
		s.t.Logf("end of the log of %s:\n%s", s.Addr(), tail(s.Log(), 1500))
	}
	if s.jail != nil {
		s.jail.stop()
	} else {
		s.killMarked()
	}
	if s.daemon != nil {
		s.daemon.stop()
	}
}

func tail(text string, n int) string { return text[max(0, len(text)-n):] }
