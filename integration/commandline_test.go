package integration

import (
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func runCommand(t *testing.T, config testbed.Config) string {
	t.Helper()
	command := testbed.Command(t, config)
	var stderr strings.Builder
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", config.Flags, err, out, stderr.String())
	}
	return string(out)
}

func TestDemoNeedsNothing(t *testing.T) {
	t.Parallel()
	// The person's own limits must not reach the tour's server.
	tour := runCommand(t, testbed.Config{Flags: []string{"demo"}, EmptyEnv: true, Env: []string{"PATH=/usr/bin:/bin", "SSHMCP_ALLOW_HOST=none"}, Dir: "/"})
	for _, want := range []string{"5 epochs in project", "epoch 5", "answered y", "+rate = 0.01", "token=", "cancelled", "Everything worked"} {
		if !strings.Contains(tour, want) {
			t.Errorf("the tour lacks %q:\n%s", want, tour)
		}
	}
}

func TestCheckDescribesAHost(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Shell: "zsh", Sudoers: "tester ALL=(ALL) NOPASSWD: ALL"})
	report := runCommand(t, testbed.Config{Hosts: []testbed.Host{server.Host}, Flags: []string{"check", "web1"}})
	if !matches(`(?s)os: .*Linux.*shell: \S*zsh .*bash.*sudo: yes, without.*round trip: \d`, report) {
		t.Errorf("the report is\n%s", report)
	}
}

func TestSetupPrintsAWorkingEntry(t *testing.T) {
	t.Parallel()
	host := testbed.AnyHost(t)
	setup := func(client string) string {
		return runCommand(t, testbed.Config{Hosts: []testbed.Host{host}, Flags: []string{"setup", client, "--read-only-host", "prod*"}, Env: []string{"SSH_AUTH_SOCK=/run/agent"}})
	}
	for client, socket := range map[string]string{"claude-desktop": "/run/agent", "cursor": "${env:SSH_AUTH_SOCK}"} {
		var file struct {
			MCPServers map[string]struct {
				Command string
				Args    []string
				Env     map[string]string
			}
		}
		if err := json.Unmarshal([]byte(setup(client)), &file); err != nil {
			t.Fatal(err)
		}
		entry := file.MCPServers["ssh"]
		if entry.Env["SSH_AUTH_SOCK"] != socket || !strings.Contains(strings.Join(entry.Args, " "), "--read-only-host prod*") {
			t.Errorf("%s gets %+v", client, entry)
		}
		testbed.Launch(t, testbed.Config{Argv: append([]string{entry.Command}, entry.Args...), Dir: "/"}).
			Exec("echo in", testbed.Args{"host": host.Alias}).WantOutput("in\n")
	}
	// A shell must hand each command's program the words that were meant.
	for client, want := range map[string]string{
		"claude-code": `^mcp\|add\|--scope\|user\|ssh\|--\|/.*\|prod\*\|.*--max-wait\|110s\|$`,
		"gemini":      `^mcp\|add\|-s\|user\|-e\|SSH_AUTH_SOCK=\$SSH_AUTH_SOCK\|ssh\|/.*\|prod\*\|`,
		"vscode":      `^--add-mcp\|\{"name":"ssh","command":"/.*"prod\*".*\}\|$`,
	} {
		_, words, _ := strings.Cut(setup(client), " ")
		if got, err := exec.Command("sh", "-c", "printf '%s|' "+words).Output(); err != nil || !matches(want, string(got)) {
			t.Errorf("%s gets %s (%v)", client, got, err)
		}
	}
	if entry := setup("codex"); !matches(`^\[mcp_servers.ssh\]\ncommand = "/.*\nargs = \[.*"280s"\]\nenv_vars = \["SSH_AUTH_SOCK"\]\n`, entry) {
		t.Errorf("codex gets\n%s", entry)
	}
}

func TestSetupWritesEachPathWhole(t *testing.T) {
	t.Parallel()
	dir := testbed.TempDir(t)
	for want, config := range map[string]testbed.Config{
		`"--local-dir","` + dir + `/a, b"`:      {Flags: []string{"--local-dir", "a, b"}},
		`"--local-dir","/a","--local-dir","/b"`: {Env: []string{"SSHMCP_LOCAL_DIR=/a, /b"}},
		`"--askpass","` + dir + `/bin/ask"`:     {Flags: []string{"--askpass", "bin/ask"}},
		`"--askpass","/home/me/ask"`:            {Flags: []string{"--askpass", "~/ask"}, Env: []string{"HOME=/home/me"}},
		`"--askpass","ssh-askpass"`:             {Flags: []string{"--askpass", "ssh-askpass"}},
	} {
		config.Flags, config.Dir = append(config.Flags, "setup", "codex"), dir
		if entry := runCommand(t, config); !strings.Contains(entry, want) {
			t.Errorf("the entry lacks %s:\n%s", want, entry)
		}
	}
}

// An unset variable in a script must not lift a limit.
func TestAnEmptyLimitIsRefused(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--allow-host", "--read-only-host", "--confirm-host", "--local-dir"} {
		if said, err := testbed.Command(t, testbed.Config{Flags: []string{flag, ""}}).CombinedOutput(); err == nil || !strings.Contains(string(said), flag+" is empty") {
			t.Errorf("%s gave %v: %s", flag, err, said)
		}
	}
}

func TestNohupIsHonoured(t *testing.T) {
	t.Parallel()
	c := testbed.Launch(t, testbed.Config{Argv: []string{testbed.Need(t, "nohup"), testbed.Binary(t), "--ssh-config", "none", "--audit", "off"}})
	c.Signal(syscall.SIGHUP)
	for range 3 {
		time.Sleep(50 * time.Millisecond)
		c.Call("ssh_list_hosts", nil).Want("the SSH config names no hosts")
	}
}
