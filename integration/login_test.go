package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// scriptedPerson is an askpass program that gives its answers in turn, and then declines.
type scriptedPerson struct {
	t       *testing.T
	program string
}

func newScriptedPerson(t *testing.T, answers ...string) scriptedPerson {
	program := testbed.WriteFile(t, testbed.TempDir(t)+"/askpass", `#!/bin/sh
printf '%s\n' "$SSH_ASKPASS_PROMPT $1" | tr '\n' ' ' >>"$0.asked"; echo >>"$0.asked"
sleep 0.2
sed -n "$(grep -c . "$0.asked")p" "$0.answers" | grep .
`, 0o755)
	testbed.WriteFile(t, program+".answers", strings.Join(answers, "\n")+"\n", 0o600)
	testbed.WriteFile(t, program+".asked", "", 0o600)
	return scriptedPerson{t, program}
}

func (p scriptedPerson) launch(hosts ...testbed.Host) *testbed.Client {
	return testbed.Launch(p.t, testbed.Config{Hosts: hosts, Flags: []string{"--askpass", p.program}})
}

// wantAsked requires one question for each of parts, which contains it.
func (p scriptedPerson) wantAsked(parts ...string) {
	p.t.Helper()
	if asked := slices.Collect(strings.Lines(testbed.ReadFile(p.t, p.program+".asked"))); !slices.EqualFunc(asked, parts, strings.Contains) {
		p.t.Errorf("the person was asked %q, want %q", asked, parts)
	}
}

func runOpenSSHTool(t *testing.T, agent, name string, args ...string) {
	t.Helper()
	cmd := exec.Command(testbed.Need(t, name), args...)
	cmd.Env = []string{"SSH_AUTH_SOCK=" + agent, "HOME=" + testbed.TempDir(t)}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

// startKeyAgent returns the socket of an ssh-agent that holds some wrong keys, and then keys.
func startKeyAgent(t *testing.T, wrong int, keys ...string) string {
	t.Helper()
	dir := testbed.TempDir(t)
	socket := dir + "/my agent"
	agent := exec.Command(testbed.Need(t, "ssh-agent"), "-D", "-a", socket)
	if err := agent.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = agent.Process.Kill(); _ = agent.Wait() })
	for i := range wrong {
		keys = slices.Insert(keys, 0, fmt.Sprint(dir, "/wrong", i))
		testbed.NewKey(t, "ed25519", keys[0])
	}
	testbed.Eventually(t, "the agent listens", func() bool {
		conn, err := net.Dial("unix", socket) // The file is there a moment earlier.
		return err == nil && conn.Close() == nil
	})
	if len(keys) > 0 {
		runOpenSSHTool(t, socket, "ssh-add", keys...)
	}
	return socket
}

func withKeyFile(host testbed.Host, alias, file string) testbed.Host {
	host.Alias, host.KeyFile = alias, file
	return host
}

func logInAfresh(c *testbed.Client) testbed.Reply {
	c.Call("ssh_disconnect", onWeb1).Want("")
	return c.Exec("echo in")
}

func TestLoginThroughACrowdedAgent(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		options.Config = []string{"MaxAuthTries 3"}
		server := testbed.Start(t, options)
		crowded := fmt.Sprintf("IdentityAgent %q", startKeyAgent(t, 11, server.KeyFile))
		public := testbed.WriteFile(t, testbed.TempDir(t)+"/only.pub", testbed.ReadFile(t, server.KeyFile+".pub"), 0o600)
		c := testbed.Launch(t, testbed.Config{Env: []string{"SSH_AUTH_SOCK=" + startKeyAgent(t, 1)}, Hosts: []testbed.Host{
			withKeyFile(server.With(crowded, "IdentitiesOnly yes"), "only", public),
			withKeyFile(server.With(crowded), "first", public),
			server.As("file"),
			withKeyFile(server.With(crowded), "unnamed", ""),
		}})
		for _, host := range []string{"only", "first", "file"} {
			c.Exec("echo in", testbed.Args{"host": host}).WantOutput("in")
		}
		c.Exec("true", testbed.Args{"host": "unnamed"}).WantError("Too many authentication failures")
	})
}

func TestLoginWithEachKindOfKey(t *testing.T) {
	t.Parallel()
	dir := testbed.TempDir(t)
	testbed.NewKey(t, "ed25519", dir+"/ca")
	server := testbed.Start(t, testbed.Options{})
	server.Authorize("cert-authority " + testbed.ReadFile(t, dir+"/ca.pub"))
	for name, keyType := range map[string]string{"rsa": "rsa", "held": "rsa", "ecdsa": "ecdsa", "bound": "ed25519"} {
		testbed.NewKey(t, keyType, dir+"/"+name)
		server.Authorize(testbed.ReadFile(t, dir+"/"+name+".pub"))
	}
	for name, keyType := range map[string]string{"certified": "rsa", "named": "ed25519", "heldcert": "ecdsa"} {
		testbed.NewKey(t, keyType, dir+"/"+name)
		runOpenSSHTool(t, "", "ssh-keygen", "-s", dir+"/ca", "-I", name, "-n", server.User, dir+"/"+name+".pub")
	}
	if err := os.Rename(dir+"/named-cert.pub", dir+"/elsewhere"); err != nil {
		t.Fatal(err)
	}
	// This key signs only for a client that proves to the agent where it is logging in.
	bound := startKeyAgent(t, 0)
	known := testbed.WriteFile(t, dir+"/known", "web "+string(ssh.MarshalAuthorizedKey(server.HostKeys[0])), 0o600)
	runOpenSSHTool(t, bound, "ssh-add", "-H", known, "-h", "web", dir+"/bound")
	agent := func(socket string) testbed.Host { return server.With(fmt.Sprintf("IdentityAgent %q", socket)) }
	entries := []testbed.Host{
		withKeyFile(server.Host, "rsa", dir+"/rsa"),
		withKeyFile(server.Host, "ecdsa", dir+"/ecdsa"),
		withKeyFile(server.Host, "certified", dir+"/certified"),
		withKeyFile(server.With("CertificateFile "+dir+"/elsewhere"), "named", dir+"/named"),
		withKeyFile(agent(startKeyAgent(t, 0, dir+"/held")), "held", ""),
		withKeyFile(agent(startKeyAgent(t, 0, dir+"/heldcert")), "heldcert", ""),
		withKeyFile(agent(bound), "bound", ""),
		agent(dir + "/dead").As("deadagent"),
	}
	c := testbed.Connect(t, entries...)
	for _, host := range entries {
		c.Exec("echo in", testbed.Args{"host": host.Alias}).WantOutput("in")
	}
}

func TestUselessKeyFilesAreNamed(t *testing.T) {
	t.Parallel()
	server, dir := testbed.Start(t, testbed.Options{}), testbed.TempDir(t)
	testbed.WriteFile(t, dir+"/putty", "PuTTY-User-Key-File-3: ssh-ed25519\n", 0o600)
	host := withKeyFile(server.With("IdentityFile "+dir+"/missing", "IdentityFile "+dir+"/putty"), "web1", server.KeyFile+".pub")
	if reply := testbed.Connect(t, host).Exec("true").WantError("login as"); !testbed.ViaOpenSSH() {
		reply.WantError("missing does not exist", "putty is not a key", "private half is not in the agent")
	}
}

func TestAgentForwarding(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		server := testbed.Start(t, options)
		c := testbed.Launch(t, testbed.Config{
			Hosts: []testbed.Host{server.With("ForwardAgent yes"), server.As("plain")},
			Env:   []string{"SSH_AUTH_SOCK=" + startKeyAgent(t, 2)},
		})
		slow := c.StartExec("sleep 0.3; ssh-add -l | grep -c ED25519")
		c.Exec("ssh-add -l | grep -c ED25519").WantOutput("2")
		slow.Wait().WantOutput("2")
		c.Exec(`echo "[$SSH_AUTH_SOCK]"`, testbed.Args{"host": "plain"}).WantOutput("[]")
	})
}

func TestLoginByPassword(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		options.Password = "right horse"
		server := testbed.Start(t, options)
		person := newScriptedPerson(t, "wrong horse", options.Password)
		c := person.launch(withKeyFile(server.Host, "web1", ""), withKeyFile(server.With("BatchMode yes"), "batch", ""), server.As("keyed"))
		c.Exec("true", testbed.Args{"host": "batch"}).WantError("login as")
		c.Exec("echo in", testbed.Args{"host": "keyed"}).WantOutput("in")
		person.wantAsked()

		c.Exec("true").WantError("refused")
		other := c.StartExec("echo in")
		c.Exec("echo in").WantOutput("in")
		other.Wait().WantOutput("in")
		logInAfresh(c).WantOutput("in")
		person.wantAsked("web1: ", "assword")
		if n := strings.Count(server.Log(), "Failed password"); n != 1 || strings.Contains(c.Traffic()+c.Stderr(), "horse") {
			t.Errorf("%d wrong passwords were sent, or one leaked", n)
		}
	})
}

func TestADeclinedPasswordSendsNothing(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		options.Password = "secret"
		server, person := testbed.Start(t, options), newScriptedPerson(t)
		person.launch(withKeyFile(server.Host, "web1", "")).Exec("true").WantError("declined")
		if person.wantAsked("assword"); strings.Contains(server.Log(), "Failed") {
			t.Errorf("the server saw an attempt:\n%s", server.Log())
		}
	})
}

func TestLoginByEncryptedKey(t *testing.T) {
	t.Parallel()
	for name, format := range map[string][]string{
		"OpenSSH": {"-a", "1"}, "PEM": {"-m", "PEM"}, "PKCS8": {"-m", "PKCS8"}, "GCM": {"-a", "1", "-Z", "aes256-gcm@openssh.com"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, dir := testbed.Start(t, testbed.Options{}), testbed.TempDir(t)
			for _, file := range []string{"/unwanted", "/key"} {
				runOpenSSHTool(t, "", "ssh-keygen", append(format, "-t", "ecdsa", "-N", "open sesame", "-f", dir+file)...)
			}
			server.Authorize(testbed.ReadFile(t, dir+"/key.pub"))
			host := withKeyFile(server.With("IdentityFile "+dir+"/unwanted"), "web1", dir+"/key")
			person := newScriptedPerson(t, "open barley", "open sesame")
			c := person.launch(host, host.As("web2"), host.As("batch").With("BatchMode yes"))
			c.Exec("true", testbed.Args{"host": "batch"}).WantError("login as")
			c.Exec("true").WantError("login as")
			other := c.StartExec("echo in", testbed.Args{"host": "web2"})
			c.Exec("echo in").WantOutput("in")
			other.Wait().WantOutput("in")
			logInAfresh(c).WantOutput("in")
			person.wantAsked(dir+"/key", dir+"/key")
		})
	}
}

func TestLoginByTwoMethods(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		options.Password, options.Config = "second step", []string{"AuthenticationMethods publickey,publickey,password"}
		server, second := testbed.Start(t, options), testbed.TempDir(t)+"/second"
		testbed.NewKey(t, "ecdsa", second)
		server.Authorize(testbed.ReadFile(t, second+".pub"))
		person := newScriptedPerson(t, options.Password)
		c := person.launch(server.With("IdentityFile "+second), server.As("short"))
		c.Exec("echo in").WantOutput("in")
		c.Exec("true", testbed.Args{"host": "short"}).WantError("login as")
		person.wantAsked("assword")
	})
}

func TestOneTimeCodesAreNotKept(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		var logins atomic.Int32
		host := testbed.StartMock(t, testbed.MockOptions{
			Exec: func(s *testbed.MockSession) int { fmt.Fprintln(s, "in"); return 0 },
			KeyboardInteractive: func(ask ssh.KeyboardInteractiveChallenge) bool {
				_, _ = ask("", "Welcome", nil, nil)
				answers, _ := ask("", "", []string{"Password: ", "Verification code: "}, []bool{false, true})
				return slices.Equal(answers, []string{"lasting", fmt.Sprint("code", logins.Add(1))})
			},
		}).Host
		if options.ViaOpenSSH {
			host = host.With("BindAddress 127.0.0.1")
		}
		person := newScriptedPerson(t, "lasting", "code1", "code2", "stale")
		c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{host}, Flags: []string{"--askpass", person.program, "--plain-host", "*"}})
		c.Exec("echo in").WantOutput("in")
		logInAfresh(c).WantOutput("in")
		logInAfresh(c).WantError("refused")
		person.wantAsked("Password", "Verification code", "Verification code", "Verification code")
	})
}

func TestAJumpHostAsksInItsOwnName(t *testing.T) {
	t.Parallel()
	server, gate := testbed.Start(t, testbed.Options{}), testbed.Start(t, testbed.Options{Password: "gate pass"})
	entry := withKeyFile(gate.Host, "gate", "")
	person := newScriptedPerson(t, "gate pass", "gate pass")
	c := person.launch(server.With("ProxyJump gate"), entry,
		server.As("proxied").With("ProxyCommand ssh -F "+testbed.WriteConfig(t, testbed.TempDir(t), "", entry)+" -W %h:%p gate"))
	c.Exec("pwd").WantOutput(server.Home)
	c.Exec("pwd", testbed.Args{"host": "proxied"}).WantOutput(server.Home)
	person.wantAsked("gate: ", "proxied: ")
}

func TestAPasswordThatEndsInAHangUpIsForgotten(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		var link atomic.Pointer[testbed.Relay]
		var hangUp atomic.Bool
		mock := testbed.StartMock(t, testbed.MockOptions{Exec: func(*testbed.MockSession) int { return 0 }, Password: func(password string) bool {
			if password != "right" || hangUp.Swap(false) {
				link.Load().Cut()
			}
			return password == "right"
		}})
		link.Store(testbed.NewRelay(t, mock.Host, 0))
		host := link.Load().Host
		if options.ViaOpenSSH {
			host = host.With("BindAddress 127.0.0.1")
		}
		person := newScriptedPerson(t, "wrong", "right")
		c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{host}, Flags: []string{"--askpass", person.program, "--plain-host=*"}})
		c.Exec("true").WantError("is forgotten")
		c.Exec("true").Want("exit 0")
		// One that has worked outlives a broken login.
		hangUp.Store(true)
		logInAfresh(c).WantNot("forgotten")
		c.Exec("true").Want("exit 0")
		person.wantAsked("assword", "assword")
	})
}

func TestAWrongPasswordIsNotKeptWhenOpenSSHTriesAnotherMethod(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{ViaOpenSSH: true, Password: "right", Config: []string{"KbdInteractiveAuthentication yes", "UsePAM yes"}})
	person := newScriptedPerson(t, "wrong", "right", "right")
	c := person.launch(withKeyFile(server.Host, "web1", ""))
	for range 3 {
		logInAfresh(c).WantOutput("in")
	}
	if failures := strings.Count(server.Log(), "Authentication failure"); failures != 1 {
		t.Errorf("the server saw %d failures", failures)
	}
	person.wantAsked("Password:", "password:", "Password:")
}

func TestEachPortHasItsOwnPassword(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		var servers []testbed.Host
		for _, options.Password = range []string{"one", "two"} {
			servers = append(servers, withKeyFile(testbed.Start(t, options).Host, options.Password, ""))
		}
		c := newScriptedPerson(t, "one", "two").launch(servers...)
		for _, server := range servers {
			c.Exec("true", testbed.Args{"host": server.User + "@" + server.Addr()}).Want("exit 0")
		}
	})
}

func TestALatePasswordIsKeptForTheNextLogin(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Password: "right", Config: []string{"LoginGraceTime 3"}})
	askpass := testbed.WriteFile(t, testbed.TempDir(t)+"/askpass", "#!/bin/sh\nrm \"$0\"; sleep 8; echo right\n", 0o755)
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{withKeyFile(server.Host, "web1", "")}, Flags: []string{"--askpass", askpass}})
	c.Exec("true").WantError("LoginGraceTime")
	c.Exec("true").Want("exit 0")
}

func TestALoginThatWaitsForApprovalSaysSo(t *testing.T) {
	t.Parallel()
	approved := make(chan struct{})
	mock := testbed.StartMock(t, testbed.MockOptions{
		Exec: func(*testbed.MockSession) int { return 0 },
		KeyboardInteractive: func(ask ssh.KeyboardInteractiveChallenge) bool {
			_, _ = ask("", "Approve the push on your phone", nil, nil)
			select {
			case <-approved:
			case <-t.Context().Done():
			}
			return true
		},
	})
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{mock.Host}, Flags: []string{"--plain-host=*"}})
	id := c.Exec("true").Want("queued", "tell the person", "Approve the push").WantNot("secret").TaskID()
	close(approved)
	poll(c, id).Want("exit 0").WantNot("Approve")
}

func TestAGatewaysPasswordOutlivesADeadTarget(t *testing.T) {
	t.Parallel()
	gate := withKeyFile(testbed.Start(t, testbed.Options{Password: "right"}).Host, "gate", "")
	dead := testbed.Host{Hostname: gate.Hostname, Port: testbed.FreePort(t), User: "nobody"}
	config := testbed.WriteConfig(t, testbed.TempDir(t), "", gate)
	for _, lines := range [][]string{{"ProxyJump gate", "BindAddress 127.0.0.1"}, {"ProxyCommand ssh -F " + config + " -W %h:%p gate"}} {
		person := newScriptedPerson(t, "right")
		c := person.launch(dead.As("web1").With(lines...), gate)
		for range 3 {
			c.Exec("true").WantError("refused").WantNot("forgotten")
		}
		person.wantAsked("assword")
	}
}
