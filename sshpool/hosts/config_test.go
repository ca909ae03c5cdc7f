package hosts

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func write(tb testing.TB, path, content string) string {
	tb.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		tb.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		tb.Fatal(err)
	}
	return path
}

func needSSH(t *testing.T) string {
	t.Helper()
	path, err := exec.LookPath("ssh")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return path
}

func configOf(t *testing.T, text string) *Config {
	return NewConfig(write(t, filepath.Join(t.TempDir(), "config"), text))
}

func resolve(t *testing.T, c *Config, spec string) *Host {
	t.Helper()
	h, err := c.Resolve(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// bothResolvers runs test with ssh on PATH, and without.
func bothResolvers(t *testing.T, test func(*testing.T)) {
	t.Run("ssh", func(t *testing.T) { needSSH(t); test(t) })
	t.Run("library", func(t *testing.T) { t.Setenv("PATH", ""); test(t) })
}

// essence leaves out what rests on defaults that are compiled into one ssh.
func essence(h *Host, config string) *Host {
	if h == nil {
		return nil
	}
	e := *h
	e.key, e.proxyJump, e.Jump, e.GlobalKnownHosts = "", "", essence(h.Jump, config), nil
	e.IdentityFiles = slices.DeleteFunc(slices.Clone(e.IdentityFiles), IsDefaultIdentity)
	e.KeyExchanges, e.MACs, e.HostKeyAlgorithms, e.CAAlgorithms = nil, nil, nil, nil
	if !strings.Contains(config, "Ciphers") {
		e.Ciphers = nil
	}
	if !strings.Contains(config, "PubkeyAccepted") {
		e.KeyAlgorithms = nil
	}
	return &e
}

// installSample copies a sample into a home of its own, and returns its config and the names to look up.
func installSample(t *testing.T, sample string) (file string, names []string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), ".ssh")
	if err := os.CopyFS(dir, os.DirFS(filepath.Dir(sample))); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", filepath.Dir(dir))
	t.Setenv("CASE_DIR", dir)
	listed, _ := os.ReadFile(filepath.Join(dir, "hosts"))
	return filepath.Join(dir, "config"), strings.Fields(string(listed))
}

func TestSampleConfigsAgreeWithSSH(t *testing.T) {
	needSSH(t)
	samples, _ := filepath.Glob("testdata/configs/*/config")
	if len(samples) < 50 {
		t.Fatalf("only %d samples", len(samples))
	}
	read := 0
	for _, sample := range samples {
		t.Run(filepath.Base(filepath.Dir(sample)), func(t *testing.T) {
			file, names := installSample(t, sample)
			for _, name := range names {
				t.Run(name, func(t *testing.T) {
					if compareWithSSH(t, file, name) {
						read++
					}
				})
			}
		})
	}
	if read < 35 {
		t.Errorf("the library resolved only %d names", read)
	}
}

// compareWithSSH reports whether the library gave an answer.
func compareWithSSH(t *testing.T, file, name string) bool {
	printed, refusal := exec.Command("ssh", "-G", "-F", file, name).Output()
	want, err := NewConfig(file).Resolve(t.Context(), name)
	if refusal != nil && err == nil {
		t.Fatalf("resolved what ssh refuses: %+v", want)
	}
	if err != nil && refusal == nil && !strings.Contains(err.Error(), "loop") {
		t.Fatal(err)
	}
	if err == nil {
		for _, line := range []string{"hostname " + want.HostName, "user " + want.User, fmt.Sprint("port ", want.Port)} {
			if !strings.Contains("\n"+string(printed), "\n"+line+"\n") {
				t.Errorf("ssh -G does not print %q", line)
			}
		}
	}

	t.Setenv("PATH", "")
	got, libraryErr := NewConfig(file).Resolve(t.Context(), name)
	text, _ := os.ReadFile(file)
	switch {
	case libraryErr != nil:
		if !regexp.MustCompile(`/\S+ line \d+: |loop`).MatchString(libraryErr.Error()) {
			t.Errorf("the refusal names no line: %v", libraryErr)
		}
	case err != nil:
		if !strings.Contains(string(text), "UseKeychain") { // which Apple's ssh knows
			t.Errorf("the library resolves what ssh refuses: %v", err)
		}
	case !reflect.DeepEqual(essence(got, string(text)), essence(want, string(text))):
		t.Errorf("library: %+v\nssh:     %+v", essence(got, string(text)), essence(want, string(text)))
	}
	return libraryErr == nil
}

func TestSettings(t *testing.T) {
	bothResolvers(t, func(t *testing.T) {
		t.Setenv("OTHER_AGENT", "/run/other")
		t.Setenv("KEYS", "/keys")
		c := configOf(t, `Host web
  HostName %h.Example.com
  User deploy
  Port 2200
  IdentityFile ${KEYS}/%r@%h:%p-%%
  IdentityAgent $OTHER_AGENT
  ForwardAgent yes
  ProxyCommand connect --token hunter2 %h %p
  ServerAliveInterval 1m30s
  BatchMode yes
  SetEnv TOKEN=hunter2
`)
		h := resolve(t, c, "admin@web:22")
		got := fmt.Sprintln(h.Alias, h.Name, h.Address(), h.IdentityFiles, h.Agent, h.ForwardAgent, h.ProxyCommand, h.AliveInterval, h.ConnectTimeout, h.Methods)
		want := "admin@web:22 web web.example.com:22 [/keys/admin@web.example.com:22-%] /run/other /run/other " +
			"connect --token hunter2 web.example.com 22 1m30s 30s [publickey]\n"
		if got != want {
			t.Errorf("got  %swant %s", got, want)
		}
		if text := h.Describe(); strings.Contains(text, "hunter2") || !strings.Contains(text, "SetEnv TOKEN") {
			t.Errorf("Describe gives\n%s", text)
		}
		web := resolve(t, c, "web")
		if web.Key() != resolve(t, c, "deploy@web:2200").Key() || web.Key() == h.Key() || web.Key() == web.WithIdentity("/k").Key() {
			t.Error("Key does not follow the settings")
		}
	})
}

func TestPathsWithSpaces(t *testing.T) {
	needSSH(t)
	h := resolve(t, configOf(t, `UserKnownHostsFile "/a b/known hosts" /c`), "web")
	if want := []string{"/a b/known hosts", "/c"}; !slices.Equal(h.UserKnownHosts, want) {
		t.Errorf("got %q, want %q", h.UserKnownHosts, want)
	}
}

func TestJumps(t *testing.T) {
	bothResolvers(t, func(t *testing.T) {
		c := configOf(t, `Host nested
  ProxyJump b
Host listed
  ProxyJump c,ssh://me@10.0.0.1:2200,b
Host b
  ProxyJump a
Host ping
  ProxyJump pong
Host pong
  ProxyJump ping
`)
		// In a list, only the first hop keeps its own ProxyJump.
		for name, want := range map[string]string{"nested": "nested:22 b:22 a:22", "listed": "listed:22 b:22 10.0.0.1:2200 c:22"} {
			var hops []string
			for h := resolve(t, c, name); h != nil; h = h.Jump {
				hops = append(hops, h.Address())
			}
			if got := strings.Join(hops, " "); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
		if _, err := c.Resolve(t.Context(), "ping"); err == nil || !strings.Contains(err.Error(), "loop") {
			t.Errorf("a loop gave %v", err)
		}
	})
}

func TestEditsAreSeenAtOnce(t *testing.T) {
	bothResolvers(t, func(t *testing.T) {
		dir := t.TempDir()
		c := NewConfig(write(t, dir+"/config", "Include "+dir+"/*/hosts "+dir+"/late\nHost other\n"))
		before := resolve(t, c, "other").Key()
		for i, file := range []string{"late", "late", "b/hosts", "a/hosts", "a/hosts"} {
			if i%2 == 0 {
				time.Sleep(30 * time.Millisecond) // so that stamps are relied on, too
				resolve(t, c, "web")
			}
			write(t, filepath.Join(dir, file), fmt.Sprintf("Host web\nPort 100%d\n", i))
			if got := resolve(t, c, "web").Port; got != 1000+i {
				t.Fatalf("after writing %s the port is %d", file, got)
			}
		}
		if resolve(t, c, "other").Key() != before {
			t.Error("an edit to another host changed the key")
		}
	})
}

func TestOneProcessServesAllCallers(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/ssh", fmt.Sprintf("#!/bin/sh\necho run >>%s/runs\nexec %s \"$@\"\n", dir, needSSH(t)))
	t.Setenv("PATH", dir)
	c := configOf(t, "Host web\n")
	if _, err := c.Aliases(); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Resolve(t.Context(), "-oProxyCommand=x"); err == nil {
		t.Error("an option passed as a host")
	}
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			if _, err := c.Resolve(t.Context(), "web"); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if runs, _ := os.ReadFile(dir + "/runs"); string(runs) != "run\n" {
		t.Errorf("ssh ran %q", runs)
	}
}

func BenchmarkWarmResolve(b *testing.B) {
	var text strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&text, "Host web%d\n  HostName 10.0.%d.%d\n", i, i/256, i%256)
	}
	c := NewConfig(write(b, b.TempDir()+"/config", text.String()))
	for b.Loop() {
		if _, err := c.Resolve(b.Context(), "web1999"); err != nil {
			b.Fatal(err)
		}
	}
}

// On a busy machine, the end of what ssh has printed can be read long after its exit.
func TestSettingsAreReadToTheirEnd(t *testing.T) {
	program := needSSH(t)
	bin := filepath.Dir(write(t, t.TempDir()+"/ssh", fmt.Sprintf("#!/bin/sh\nall=$(%s \"$@\")\n"+
		"echo \"$all\" | head -n 5\n{ sleep 1.3; echo \"$all\" | tail -n +6; } &\n", program)))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	host, err := configOf(t, "Host a\n  ProxyCommand last\n").Resolve(t.Context(), "a")
	if err != nil || host.ProxyCommand != "last" {
		t.Errorf("got %+v, %v", host, err)
	}
}

func TestADaemonOfMatchExecHoldsNothingUp(t *testing.T) {
	needSSH(t)
	dir := t.TempDir()
	daemon := write(t, dir+"/daemon", "#!/bin/sh\nwhile [ -e \"$0\" ]; do sleep 0.1; done &\n")
	if host, err := configOf(t, "Match exec "+daemon+"\n  Port 7\n").Resolve(t.Context(), "a"); err != nil || host.Port != 7 {
		t.Errorf("got %+v, %v", host, err)
	}
}
