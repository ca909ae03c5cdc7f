package integration

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

const interactiveOnly = "case $- in *i*) ;; *) return ;; esac\n"

func TestExecHasTheLoginEnvironment(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Files: map[string]string{
		".profile":  ". ~/.bashrc\nPATH=$HOME/one:$PATH\nmodule() { echo loaded $1; }; export -f module\n",
		".bashrc":   interactiveOnly + "export PATH=$HOME/two:$PATH ODD='a\n\"b\" $c'\n",
		"one/first": "#!/bin/sh\necho 1", "two/second": "#!/bin/sh\necho 2", "three/third": "#!/bin/sh\necho 3",
	}})
	c := testbed.Connect(t, server.Host)
	wantText(t, c.Exec(`first; second; module x; echo "$ODD"`), "exit 0\n1\n2\nloaded x\na\n\"b\" $c\n")
	// These leave more shells to go stale than one command is offered to.
	var calls []*testbed.Pending
	for i := range 12 {
		calls = append(calls, c.StartExec(fmt.Sprintf("touch in.%d; until [ $(ls in.* | wc -l) = 12 ]; do sleep 0.1; done", i)))
	}
	for _, call := range calls {
		call.Wait().Want("exit 0")
	}
	c.Exec("third").Want("exit 127")
	c.Exec(`echo 'PATH=$HOME/three:$PATH' >>.bashrc`).Want("exit 0")
	for range 8 {
		c.Exec("third").WantOutput("3\n")
	}
}

func TestExecHasOtherShellsEnvironment(t *testing.T) {
	t.Parallel()
	for shell, files := range map[string]map[string]string{
		"zsh":  {".zshrc": "export FROM_RC=yes\n"},
		"fish": {".config/fish/config.fish": "if status is-interactive\nset -gx FROM_RC yes\nend\n"},
		"tcsh": {".login": "setenv FROM_RC yes\n"},
		"dash": {".profile": "export FROM_RC=yes\n"},
	} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			c := testbed.Connect(t, testbed.Start(t, testbed.Options{Shell: shell, Files: files}).Host)
			wantText(t, c.Exec("echo $FROM_RC"), "exit 0\nyes\n")
		})
	}
}

func TestExecWithBackslashQuoteInTcsh(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Shell: "tcsh", Files: map[string]string{".cshrc": "set backslash_quote\n"}})
	wantText(t, testbed.Connect(t, server.Host).Exec("echo in"), "exit 0\nin\n")
}

func TestExecSurvivesStartUpFiles(t *testing.T) {
	t.Parallel()
	for name, bashrc := range map[string]string{
		"prints":        "echo welcome; printf 'no newline' >&2; export OK=1\n",
		"sleeps":        "sleep 0.3; export OK=1\n",
		"reads":         "read -r answer; export OK=1\n",
		"aliases":       "shopt -s expand_aliases; alias rm='rm -i'; export OK=1\n",
		"execs fish":    interactiveOnly + "export OK=1; exec fish\n",
		"execs zsh":     "export OK=1\nexec zsh\n",
		"starts daemon": "export OK=1\n" + interactiveOnly + "sleep 300 &\n",
		"hangs":         "export OK=1\n" + interactiveOnly + "sleep 300\n",
		"exits":         "export OK=1\n" + interactiveOnly + "exit\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if shell, ok := strings.CutPrefix(name, "execs "); ok {
				testbed.Need(t, shell)
			}
			server := testbed.Start(t, testbed.Options{Files: map[string]string{".bashrc": bashrc}})
			c := testbed.Connect(t, server.Host)
			first := c.Exec("touch f; rm f; ls f 2>/dev/null; echo $OK").Want("exit 0").WantOutput("1\n")
			if warned := strings.Contains(first.Text, "start-up files"); warned != (name == "hangs" || name == "exits") || first.Stderr() != "" {
				t.Errorf("the first reply is %q", first.Text)
			}
			if name == "hangs" && len(server.Processes("sleep 300")) > 0 {
				t.Error("the login that hung is still there")
			}
			wantText(t, c.Exec("echo again"), "exit 0\nagain\n")
		})
	}
}

func TestExecNeedsNoDisk(t *testing.T) {
	t.Parallel()
	const small = 1 << 20
	for name, options := range map[string]testbed.Options{
		"read-only": {Mount: "ro"}, "read-only with an old sh": {Mount: "ro", BashAsSh: "4.4"}, "noexec": {Mount: "noexec"},
		"full": {Disks: map[string]int{"~": small, "/tmp": small, "/var/tmp": small, "/dev/shm": small}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, options)
			if name == "full" {
				server.Sh("for d in ~ /tmp /var/tmp /dev/shm; do cat /dev/zero >$d/fill 2>/dev/null; done; true")
			}
			c := testbed.Connect(t, server.Host)
			wantText(t, c.Exec("cat", testbed.Args{"stdin": strings.Repeat("x", 10) + "\n"}), "exit 0\nxxxxxxxxxx\n")
			c.Call("ssh_connect", testbed.Args{"name": "s", "host": server.Alias}).Want("session")
			c.Exec("X=kept", testbed.Args{"session": "s"}).Want("exit 0")
			for _, how := range []testbed.Args{{"timeout_seconds": 0.1}, {"background": true}} {
				task := c.Exec("sleep 1.5; echo $X; exit 3", testbed.Args{"session": "s"}, how)
				end := c.Call("ssh_poll_task", testbed.Args{"task_id": task.TaskID()}).Want("exit 3", "\nkept\n")
				if tied := strings.Contains(task.Text+end.Text, "tied to the connection"); tied == (name == "noexec") {
					t.Errorf("the replies are %q and %q", task.Text, end.Text)
				}
			}
		})
	}
}

func TestExecOnWindows(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"SSH-2.0-OpenSSH_for_Windows_9.5", "SSH-2.0-Unheard_of_1.0"} {
		mock := testbed.StartMock(t, testbed.MockOptions{Version: version, Exec: func(s *testbed.MockSession) int {
			if !strings.HasPrefix(s.Command, "dir ") {
				_, _ = io.WriteString(s.Stderr(), "'exec' is not recognized as an internal or external command\r\n")
				return 1
			}
			typed, _ := io.ReadAll(s)
			_, _ = io.WriteString(s, s.Command+"\r\n"+string(typed))
			return 4
		}})
		c := testbed.Connect(t, mock.Host)
		const command = `dir "C:\Program Files" & echo %PATH% 'x'`
		for range 2 {
			wantText(t, c.Exec(command), "exit 4\n"+command+"\n")
		}
		c.Exec(command, testbed.Args{"cwd": "x"}).WantError("no POSIX shell")
		c.Call("ssh_connect", testbed.Args{"name": "s", "host": mock.Alias}).WantError("no POSIX shell")
		if requests := mock.Requests(); len(requests) > 3 || strings.Contains(version, "Windows") && len(requests) != 2 {
			t.Errorf("%s got %q", version, requests)
		}
	}
}

func TestExecSetsOffAForcedCommandOncePerCall(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Config: []string{`ForceCommand echo "$SSH_ORIGINAL_COMMAND" | cut -c1-4 >>count; echo forced`}})
	c := testbed.Connect(t, server.Host)
	c.Exec("one").Want("exit 0", "forced command").WantOutput("forced\n")
	wantText(t, c.Exec("two"), "exit 0\nforced\n")
	if got := server.ReadFile("count"); got != "exec\ntwo\n" {
		t.Errorf("the forced command saw %q", got)
	}
}

func TestExecOnAPlainHost(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Shell: "tcsh"})
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.Host}, Flags: []string{"--plain-host", "web*"}})
	wantText(t, c.Exec("set x = tcsh; echo $x; cat; exit 2", testbed.Args{"stdin": "in\n"}), "exit 2\ntcsh\nin\n")
	c.Exec("kill -9 $$").Want("killed SIGKILL")
	c.Exec("sh -c 'sleep 300 &'; echo up").Want("exit 0").WantOutput("up\n")
	id := c.Exec("sleep 301", testbed.Args{"timeout_seconds": 0.1}).Want("running").TaskID()
	c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled", "no way to check")
}

func TestExecPagesThroughAnAppliance(t *testing.T) {
	t.Parallel()
	typed := make(chan string, 1)
	mock := testbed.StartMock(t, testbed.MockOptions{Shell: func(s *testbed.MockSession) int {
		var all []byte
		defer func() { typed <- string(all) }()
		_, _ = io.WriteString(s, "sw1#")
		for key := make([]byte, 1); ; {
			if _, err := s.Read(key); err != nil {
				return 0
			}
			switch all = append(all, key[0]); {
			case strings.HasSuffix(string(all), "show\r"):
				_, _ = io.WriteString(s, "\r\nport 1\r\n --More-- ")
			case key[0] == ' ':
				_, _ = io.WriteString(s, strings.Repeat("\b", 10)+"port 2    \r\nsw1#")
			case strings.HasSuffix(string(all), "exit\r"):
				return 0
			}
		}
	}})
	c := testbed.Connect(t, mock.Host)
	c.Exec("show").WantError("refused", "tty")
	id := c.Exec("", testbed.Args{"tty": true}).Want("running", "sw1#").TaskID()
	c.Call("ssh_send_input", testbed.Args{"task_id": id, "text": "show\n"}).Want("running", "port 1", "--More--")
	c.Call("ssh_send_input", testbed.Args{"task_id": id, "keys": "Space"}).Want("running", "port 2", "sw1#")
	c.Call("ssh_send_input", testbed.Args{"task_id": id, "text": "exit", "keys": []string{"Enter"}}).Want("exit 0")
	if got := <-typed; got != "show\r exit\r" || !slices.Contains(mock.Requests(), "shell") {
		t.Errorf("the appliance was sent %q, and asked for %q", got, mock.Requests())
	}
}

// The old shell ends just as the new one's channel opens, which Dropbear may then close.
func TestExecReplacesAStaleShellOnDropbear(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, accounts["dropbear"])
	c := testbed.Connect(t, testbed.NewRelay(t, server.Host, 10*time.Millisecond).Host)
	for i := range 6 {
		c.Exec(fmt.Sprintf("echo $N; echo export N=%d >.profile", i+1)).Want("exit 0")
	}
	c.Exec("echo $N").WantOutput("6\n")
}

func TestExecShowsWhyAShellNoLongerStarts(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Connect(t, server.Host)
	c.Exec(`echo 'echo x >>~/tries; echo "password expired: file not found" >&2; exit 1' >.bashrc`).Want("exit 0")
	c.Exec("touch ran").Want("exit 1", "password expired", "not sent")
	if tries := strings.Count(server.ReadFile("tries"), "x"); tries > 4 || server.Exists("ran") {
		t.Errorf("a shell was tried %d times", tries)
	}
}

func TestExecOnAPlainHostWaitsForTheWindow(t *testing.T) {
	t.Parallel()
	link := testbed.NewRelay(t, testbed.Start(t, testbed.Options{}).Host, 400*time.Millisecond)
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{link.Host}, Flags: []string{"--plain-host", "*"}})
	c.Exec("yes 123456789 | head -c 2120000; echo THE-END").Want("exit 0", "THE-END")
}
