package integration

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/sshmcp/sshmcp/integration/testbed"
	"github.com/sshmcp/sshmcp/tools/audit"
)

func keyText(key ssh.PublicKey) string { return string(ssh.MarshalAuthorizedKey(key)) }

// withKnownHosts gives host a known_hosts file of its own, and returns that too.
func withKnownHosts(t *testing.T, host testbed.Host, content string) (testbed.Host, string) {
	file := testbed.WriteFile(t, testbed.TempDir(t)+"/known_hosts", content, 0o600)
	return host.With("UserKnownHostsFile " + file), file
}

func neverAsked(t *testing.T) func(testbed.Question) testbed.Answer {
	return func(q testbed.Question) testbed.Answer {
		t.Errorf("the person was asked: %s", q.Message)
		return testbed.Accept(q)
	}
}

func TestAnyOneKnownKeyIsEnough(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{HostKeys: []string{"ed25519", "ecdsa", "rsa"}})
	for _, key := range server.HostKeys {
		host, _ := withKnownHosts(t, server.Host, knownhosts.HashHostname(knownhosts.Normalize(server.Addr()))+" "+keyText(key))
		testbed.Connect(t, host).Exec("echo in").WantOutput("in")
	}
}

func TestAHostCertificateAndRekeying(t *testing.T) {
	t.Parallel()
	ca := testbed.TempDir(t) + "/ca"
	authority := testbed.NewKey(t, "ed25519", ca).PublicKey()
	server := testbed.Start(t, testbed.Options{
		Config: []string{"HostCertificate $DIR/host_ed25519-cert.pub", "RekeyLimit 16K"},
		Prepare: func(s *testbed.Server) {
			runOpenSSHTool(t, "", "ssh-keygen", "-s", ca, "-h", "-I", "host", "-n", "127.0.0.1", s.Dir+"/host_ed25519.pub")
		},
	})
	host, _ := withKnownHosts(t, server.Host, "@cert-authority 127.0.0.* "+keyText(authority))
	c := testbed.Connect(t, host, server.As("plain"))
	c.Exec("seq 100000").Want("exit 0", "100000")
	c.Exec("echo in", testbed.Args{"host": "plain"}).WantOutput("in")
}

func TestBadHostKeysAreFinalOnAnyHop(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		options.Config = []string{"LogLevel DEBUG1"}
		server, good := testbed.Start(t, options), testbed.Start(t, testbed.Options{}).As("good")
		name, key := knownhosts.Normalize(server.Addr()), server.HostKeys[0]
		other := testbed.NewKey(t, "ed25519", testbed.TempDir(t)+"/other").PublicKey()
		for _, bad := range []struct{ known, strict, want string }{
			{name + " " + keyText(other), "ask", "has changed"},
			{name + " " + keyText(other), "accept-new", "has changed"},
			{name + " " + keyText(key) + "@revoked * " + keyText(key), "ask", "revoked"},
			{"", "yes", "(?i)strict"},
		} {
			host, file := withKnownHosts(t, server.With("StrictHostKeyChecking "+bad.strict), bad.known)
			c := testbed.Launch(t, testbed.Config{Elicit: neverAsked(t), Hosts: []testbed.Host{
				host, good, host.As("last").With("ProxyJump good"), good.As("behind").With("ProxyJump web1"),
			}})
			for _, alias := range []string{"web1", "last", "behind"} {
				c.Exec("true", testbed.Args{"host": alias}).WantError("No credential was sent").WantMatch(bad.want)
			}
			if testbed.ReadFile(t, file) != bad.known {
				t.Error("known_hosts was changed")
			}
		}
		if log := server.Log(); strings.Contains(log, "userauth-request") || !strings.Contains(log, "KEXINIT") {
			t.Error("the server's log shows a login attempt, or too little to tell")
		}
	})
}

func TestLaxHostKeyChecking(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		options.Password = "secret"
		server := testbed.Start(t, options)
		name := knownhosts.Normalize(server.Addr())
		fresh, file := withKnownHosts(t, server.With("StrictHostKeyChecking accept-new"), "")
		other := testbed.NewKey(t, "ed25519", testbed.TempDir(t)+"/other").PublicKey()
		changed, _ := withKnownHosts(t, server.With("StrictHostKeyChecking no"), name+" "+keyText(other))
		person := newScriptedPerson(t, options.Password)
		c := person.launch(fresh, changed.As("changed"), withKeyFile(changed, "password", ""),
			server.As("forgetful").With("StrictHostKeyChecking no", "UserKnownHostsFile /dev/null"))
		for _, alias := range []string{"web1", "changed", "forgetful"} {
			c.Exec("echo in", testbed.Args{"host": alias}).WantOutput("in")
		}
		c.Exec("true", testbed.Args{"host": "password"}).WantError("login as")
		person.wantAsked()
		if got, want := testbed.ReadFile(t, file), name+" "+keyText(server.HostKeys[0]); got != want {
			t.Errorf("known_hosts has %q, want %q", got, want)
		}
	})
}

// wantTrusted requires that OpenSSH, with no leeway, now accepts the host.
func wantTrusted(t *testing.T, host testbed.Host) {
	t.Helper()
	config := testbed.WriteConfig(t, testbed.TempDir(t), "", host)
	if out, err := exec.Command(testbed.Need(t, "ssh"), "-F", config, "-o", "StrictHostKeyChecking=yes", host.Alias, "true").CombinedOutput(); err != nil {
		t.Errorf("ssh: %v: %s", err, out)
	}
}

func TestTrustingByElicitation(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		server, gate := testbed.Start(t, options), testbed.Start(t, testbed.Options{})
		fingerprint := ssh.FingerprintSHA256(server.HostKeys[0])
		for _, modern := range []bool{false, true} {
			const unfinished = "# no final newline"
			host, file := withKnownHosts(t, server.With("HashKnownHosts yes"), unfinished)
			hop, _ := withKnownHosts(t, gate.As("gate"), "")
			var agree atomic.Bool
			c := testbed.Launch(t, testbed.Config{Modern: modern, Hosts: []testbed.Host{host, hop, host.As("behind").With("ProxyJump gate")},
				Elicit: func(q testbed.Question) testbed.Answer {
					if !agree.Load() {
						return testbed.Decline(q)
					}
					return testbed.Accept(q)
				}})
			c.Exec("true").WantError(fingerprint, "sshmcp check web1")
			if got := testbed.ReadFile(t, file); got != unfinished || strings.Count(c.Received(), fingerprint) < 2 {
				t.Errorf("after a refusal known_hosts has %q, or the question lacked the fingerprint", got)
			}
			agree.Store(true)
			c.Exec("pwd", testbed.Args{"host": "behind"}).WantOutput(server.Home)
			wantTrusted(t, host)
			wantTrusted(t, hop)
			if got := testbed.ReadFile(t, file); !strings.HasPrefix(got, unfinished+"\n|1|") || strings.Count(got, "\n") != 2 {
				t.Errorf("known_hosts has %q", got)
			}
		}
	})
}

func TestConcurrentCallsShareAHostKeyQuestion(t *testing.T) {
	t.Parallel()
	hop, _ := withKnownHosts(t, testbed.Start(t, testbed.Options{}).As("gate"), "")
	var asked atomic.Int32
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{testbed.Start(t, testbed.Options{}).With("ProxyJump gate"), hop},
		Elicit: func(q testbed.Question) testbed.Answer {
			asked.Add(1)
			time.Sleep(time.Second)
			return testbed.Accept(q)
		}})
	for _, call := range []*testbed.Pending{c.StartExec("true"), c.StartExec("true"), c.StartExec("true")} {
		call.Wait().Want("exit 0")
	}
	trusted := slices.DeleteFunc(readAudit(t, c.StateDir+"/sshmcp/audit.jsonl"), func(e audit.Entry) bool { return e.Event != audit.Trust })
	if asked.Load() != 1 || len(trusted) != 1 || trusted[0].Host != "gate" {
		t.Errorf("the person was asked %d times, and the log has %v", asked.Load(), trusted)
	}
}

func TestTrustingByAskpass(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		server := testbed.Start(t, options)
		fingerprint := ssh.FingerprintSHA256(server.HostKeys[0])
		host := server.With("UserKnownHostsFile " + testbed.TempDir(t) + "/new")
		testbed.Connect(t, host).Exec("true").WantError(fingerprint, "sshmcp check web1")
		person := newScriptedPerson(t, "no", "yes")
		c := person.launch(host)
		c.Exec("true").WantError(fingerprint)
		c.Exec("echo in").WantOutput("in")
		person.wantAsked("confirm ", fingerprint)
		wantTrusted(t, host)
	})
}

func TestTrustingByCheck(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		options.Password = "typed unseen"
		server := testbed.Start(t, options)
		fingerprint := ssh.FingerprintSHA256(server.HostKeys[0])
		host, file := withKnownHosts(t, server.Host, "")
		config := testbed.Config{Hosts: []testbed.Host{withKeyFile(host, "web1", "")}, Flags: []string{"check", "web1"}}

		piped := testbed.Command(t, config)
		piped.Stdin = strings.NewReader("yes\n")
		if out, err := piped.CombinedOutput(); err == nil || !strings.Contains(string(out), fingerprint) || testbed.ReadFile(t, file) != "" {
			t.Errorf("without a terminal: %v\n%s", err, out)
		}

		check := testbed.Command(t, config)
		terminal, err := pty.Start(check)
		if err != nil {
			t.Fatal(err)
		}
		defer terminal.Close()
		screen, err := os.Create(testbed.TempDir(t) + "/screen")
		if err != nil {
			t.Fatal(err)
		}
		copied := make(chan struct{})
		go func() { _, _ = io.Copy(screen, terminal); _ = screen.Close(); close(copied) }()
		for _, step := range [][2]string{{fingerprint, "yes"}, {"assword:", options.Password}} {
			testbed.Eventually(t, "it asks about "+step[0], func() bool { return strings.Contains(testbed.ReadFile(t, screen.Name()), step[0]) })
			_, _ = terminal.WriteString(step[1] + "\r")
		}
		err = check.Wait()
		<-copied
		if shown := testbed.ReadFile(t, screen.Name()); err != nil || !strings.Contains(shown, "bash") || strings.Contains(shown, options.Password) {
			t.Errorf("on a terminal: %v\n%s", err, shown)
		}
		wantTrusted(t, host)
	})
}
