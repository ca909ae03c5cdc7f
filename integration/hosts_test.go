package integration

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// onBothRoutes runs test on a server that Go can dial, and on one that needs OpenSSH.
func onBothRoutes(t *testing.T, test func(*testing.T, testbed.Options)) {
	t.Parallel()
	for name, via := range map[string]bool{"native": false, "OpenSSH": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, testbed.Options{ViaOpenSSH: via})
		})
	}
}

// launchWithConfig starts sshmcp on a config file of the test's own.
func launchWithConfig(t *testing.T, file string, config testbed.Config) *testbed.Client {
	t.Helper()
	config.Flags = append(config.Flags, "--ssh-config", file)
	return testbed.Launch(t, config)
}

var onWeb1 = testbed.Args{"host": testbed.DefaultAlias}

func TestListingAndShowingHostsOpensNoConnection(t *testing.T) {
	t.Parallel()
	relay := testbed.NewRelay(t, testbed.Start(t, testbed.Options{}).Host, 0)
	included := testbed.WriteFile(t, testbed.TempDir(t)+"/work hosts", "Host db1 db2 db*\r\n\tHostName %h.invalid\r\n\tProxyJump web1\r\nHost six\r\nHostName ::1\r\nPort 2200\r\n", 0o600)
	c := testbed.Launch(t, testbed.Config{
		Hosts:     []testbed.Host{relay.With("SetEnv TOKEN=hunter2")},
		SSHConfig: fmt.Sprintf("Host *\nInclude %q\n", included),
	})
	c.Call("ssh_list_hosts", nil).Want("", "web1", relay.Addr(), "db1", "db2.invalid", "via web1", "six  [::1]:2200").WantNot("*")
	c.Call("ssh_list_hosts", testbed.Args{"pattern": "DB?"}).Want("", "db1", "db2").WantNot(relay.Addr())
	c.Call("ssh_host_info", testbed.Args{"host": "me@db1:2200"}).Want("", "HostName db1.invalid", "User me", "Port 2200", "ProxyJump web1")
	c.Call("ssh_host_info", onWeb1).Want("", "IdentityFile "+relay.KeyFile, "SetEnv TOKEN").WantNot("hunter2")
	if n := relay.Accepted(); n != 0 {
		t.Errorf("%d connections", n)
	}
	c.Call("ssh_host_info", testbed.Args{"host": "web1", "check": true}).Want("", "bash").WantMatch(`Linux|Darwin`)
}

func TestConfigEditsNeedNoRestart(t *testing.T) {
	t.Parallel()
	first, second := testbed.Start(t, testbed.Options{}), testbed.Start(t, testbed.Options{})
	dir := testbed.TempDir(t)
	file := testbed.WriteConfig(t, dir, "", first.Host)
	c := launchWithConfig(t, file, testbed.Config{})
	c.Exec("pwd", onWeb1).WantOutput(first.Home)

	testbed.WriteConfig(t, dir, "", second.Host, first.As("old"))
	c.Exec("pwd", onWeb1).WantOutput(second.Home)
	c.Call("ssh_list_hosts", nil).Want("", "old")

	testbed.WriteFile(t, file, "Host web1\n  Prot 22\n", 0o600)
	c.Exec("pwd", onWeb1).WantError("line 2", "prot")

	testbed.WriteConfig(t, dir, "", first.Host)
	c.Exec("pwd", onWeb1).WantOutput(first.Home)
	if n := first.Logins(); n != 1 {
		t.Errorf("%d logins under the same settings", n)
	}
}

func TestHostsWorkWithoutAnSSHProgram(t *testing.T) {
	t.Parallel()
	if testbed.ViaOpenSSH() {
		t.Skip("these servers need one")
	}
	server, gate := testbed.Start(t, testbed.Options{}), testbed.Start(t, testbed.Options{})
	dir := testbed.TempDir(t)
	entries := []testbed.Host{server.With("ProxyJump gate"), gate.As("gate")}
	c := launchWithConfig(t, testbed.WriteConfig(t, dir, "", entries...), testbed.Config{Env: []string{"PATH=/nowhere"}})
	c.Exec("pwd", onWeb1).WantOutput(server.Home)
	testbed.WriteConfig(t, dir, "Match user tester\n  Port 1\n", entries...)
	c.Exec("pwd", onWeb1).WantError("Install the OpenSSH client").WantMatch(`config line \d+`)
}

func TestHostsAreFoundWhereOnlyTheSystemKnowsThem(t *testing.T) {
	t.Parallel()
	server, bin := testbed.Start(t, testbed.Options{}), testbed.TempDir(t)
	testbed.WriteFile(t, bin+"/getent", "#!/bin/sh\n[ \"$*\" = 'ahosts -- pi-.local' ] && printf '127.0.0.1       %s pi\\n' STREAM DGRAM\n", 0o755)
	// Go's resolver turns this name down without asking the network.
	host := server.With("HostName pi-.local", fmt.Sprintf("HostKeyAlias [127.0.0.1]:%d", server.Port))
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{host}, Env: []string{"GODEBUG=netdns=go", "PATH=" + bin + ":" + os.Getenv("PATH")}})
	c.Exec("pwd").WantOutput(server.Home)
}

func TestOddHostNamesStartNoProcess(t *testing.T) {
	t.Parallel()
	dir := testbed.TempDir(t)
	testbed.WriteFile(t, dir+"/ssh", "#!/bin/sh\n: >"+dir+"/ran\nexit 1\n", 0o755)
	c := testbed.Launch(t, testbed.Config{Env: []string{"PATH=" + dir}})
	for _, host := range []string{"-oProxyCommand=true", "-v@web1", "web1\nHost x", "web1;true", "$(true)", "`true`@web1", "web 1", "web1:port"} {
		c.Exec("true", testbed.Args{"host": host}).WantError("not a valid host")
		c.Call("ssh_host_info", testbed.Args{"host": host}).WantError("not a valid host")
	}
	if _, err := os.Stat(dir + "/ran"); err == nil {
		t.Error("ssh was started")
	}
	c.Call("ssh_host_info", onWeb1).WantError()
	if _, err := os.Stat(dir + "/ran"); err != nil {
		t.Error("the stand-in for ssh is not in use")
	}
}

func TestASilentListenerTimesOut(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0") // the kernel accepts; nobody speaks
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	silent := testbed.Host{Alias: "silent", Hostname: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, User: "me"}.With("ConnectTimeout 1")
	c := testbed.Connect(t, silent, silent.As("behind").With("ProxyJump gate"), silent.As("bound").With("BindAddress 127.0.0.1"),
		testbed.Start(t, testbed.Options{}).As("gate"))
	var calls []*testbed.Pending
	for _, host := range []string{"silent", "behind", "bound"} {
		calls = append(calls, c.StartExec("true", testbed.Args{"host": host}))
	}
	for _, call := range calls {
		call.Wait().WantError("timed out")
	}
	c.Exec("echo on", testbed.Args{"host": "gate"}).WantOutput("on")
}

func TestAChainOfJumpHosts(t *testing.T) {
	t.Parallel()
	outer, middle, inner := testbed.Start(t, testbed.Options{}), testbed.Start(t, testbed.Options{Dropbear: os.Getuid() == 0}), testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, inner.With("ProxyJump middle"), middle.As("middle").With("ProxyJump outer"), outer.As("outer"),
		inner.As("listed").With("ProxyJump outer,middle"))
	c.Exec("pwd").WantOutput(inner.Home)
	c.Exec("pwd", testbed.Args{"host": "listed"}).WantOutput(inner.Home)
	if n := outer.Logins(); n != 1 && !testbed.ViaOpenSSH() {
		t.Errorf("%d logins to the first hop, which is shared", n)
	}
	middle.Stop()
	if reply := c.Another().Exec("pwd").WantError(); !testbed.ViaOpenSSH() {
		reply.WantError("jump host middle", middle.Addr())
	}
}

func TestProxyCommandWithTokens(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	gate := testbed.Start(t, testbed.Options{}).As("gate")
	dir := testbed.TempDir(t)
	proxy := testbed.WriteFile(t, dir+"/my proxy", fmt.Sprintf("#!/bin/sh\necho \"$*\" >%s/args\nexec ssh -F %s -W \"$1:$2\" gate\n",
		dir, testbed.WriteConfig(t, dir, "", gate)), 0o755)
	c := testbed.Connect(t, server.With(fmt.Sprintf("ProxyCommand %q %%h %%p %%r %%n 100%%%%", proxy)),
		server.As("broken").With("ProxyCommand no-such-proxy %h"))
	c.Exec("pwd").WantOutput(server.Home)
	if got, want := testbed.ReadFile(t, dir+"/args"), fmt.Sprintln("127.0.0.1", server.Port, server.User, "web1 100%"); got != want {
		t.Errorf("the proxy got %q, want %q", got, want)
	}
	c.Exec("pwd", testbed.Args{"host": "broken"}).WantError("ProxyCommand", "no-such-proxy")
}

func TestSetEnvAndSendEnv(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		options.Config = []string{"AcceptEnv APP_*"}
		host := testbed.Start(t, options).With(`SetEnv APP_SET="a b" APP_BOTH=set REFUSED=x`, "SendEnv APP_S* APP_BOTH")
		c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{host}, Env: []string{"APP_SENT=c", "APP_BOTH=sent", "APP_PRIVATE=d"}})
		c.Exec(`echo "$APP_SET|$APP_SENT|$APP_BOTH|$APP_PRIVATE|$REFUSED"`).WantOutput("a b|c|set||")
	})
}

func TestThePersonsControlMasterIsUsed(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	dir := testbed.TempDir(t)
	host := server.With("ControlPath "+dir+"/%C", "BatchMode yes")
	file := testbed.WriteConfig(t, dir, "", host)
	master := exec.Command(testbed.Need(t, "ssh"), "-F", file, "-M", "web1", "echo in; cat")
	input, _ := master.StdinPipe()
	output, _ := master.StdoutPipe()
	if err := master.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = master.Process.Kill(); _ = master.Wait() })
	if _, err := io.ReadFull(output, make([]byte, 3)); err != nil {
		t.Fatal(err)
	}
	// As after a second factor, only the master can get in now.
	testbed.WriteFile(t, filepath.Join(server.Dir, "authorized_keys"), "", 0o644)

	c := launchWithConfig(t, file, testbed.Config{})
	var calls []*testbed.Pending
	for range 15 {
		calls = append(calls, c.StartExec("sleep 0.2; echo done", onWeb1))
	}
	for _, call := range calls {
		call.Wait().WantOutput("done")
	}
	c.CloseStdin()
	c.Wait()

	_, _ = io.WriteString(input, "still here")
	_ = input.Close()
	if rest, _ := io.ReadAll(output); string(rest) != "still here" || master.Wait() != nil || server.Logins() != 1 {
		t.Errorf("the person's own session gave %q and %v, after %d logins", rest, master.ProcessState, server.Logins())
	}
}

func TestOurOwnMasterEndsWithUs(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{ViaOpenSSH: true})
	for name, end := range map[string]func(*testbed.Client){
		"closed": func(c *testbed.Client) { c.CloseStdin(); c.Wait() },
		"killed": (*testbed.Client).Kill,
	} {
		t.Run(name, func(t *testing.T) {
			relay, temp := testbed.NewRelay(t, server.Host, 0), testbed.TempDir(t)
			host := relay.With("RemoteCommand exit 9", "RequestTTY force", "ControlMaster auto", "ControlPersist 1h", "ControlPath "+temp+"/mux",
				"ForkAfterAuthentication yes", "ExitOnForwardFailure yes", fmt.Sprintf("LocalForward %d 127.0.0.1:%[1]d", server.Port))
			c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{host}, Env: []string{"TMPDIR=" + temp}})
			c.Exec("echo a; echo b >&2; exit 3").Want("exit 3", "a\n[stderr]\nb")
			end(c)
			testbed.Eventually(t, "the master has hung up", func() bool { return relay.Open() == 0 })
			if left, _ := os.ReadDir(temp); len(left) > 0 {
				t.Errorf("%v is left", left)
			}
		})
	}
}

func TestAnEmptyEnvironment(t *testing.T) {
	t.Parallel()
	if testbed.ViaOpenSSH() {
		t.Skip("without PATH there is no ssh")
	}
	server := testbed.Start(t, testbed.Options{})
	stranger := server.As("stranger")
	stranger.KeyFile = testbed.TempDir(t) + "/wrong"
	testbed.NewKey(t, "ed25519", stranger.KeyFile)
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.Host, stranger}, EmptyEnv: true, Dir: "/", Flags: []string{"--audit", "off"}})
	c.Exec("echo in").WantOutput("in")
	reply := c.Exec("true", testbed.Args{"host": "stranger"}).WantError("no key was accepted", stranger.KeyFile, "SSH_AUTH_SOCK is unset", "sshmcp check stranger")
	if strings.Count(server.Log(), "Connection closed by authenticating") > 1 {
		t.Errorf("the refused login was tried again: %s", reply.Text)
	}
}
