package integration

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket/wsjson"
	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// planted starts every secret of the test below.
const planted = "zq8planted"

// evidence is everything that might hold a secret, by where it was found.
type evidence struct {
	mu    sync.Mutex
	found map[string]string
}

func (e *evidence) add(place, text string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !strings.Contains(e.found[place], planted) {
		e.found[place] = text
	}
}

// addProcesses reads the arguments and the environment of every process on this machine.
func (e *evidence) addProcesses() {
	for _, name := range []string{"cmdline", "environ"} {
		files, _ := filepath.Glob("/proc/[0-9]*/" + name)
		for _, file := range files {
			if text, _ := os.ReadFile(file); len(text) > 0 {
				e.add("a process's "+name, string(text))
			}
		}
	}
}

func (e *evidence) addFiles(place, root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			text, _ := os.ReadFile(path)
			e.add(place, path+string(text))
		}
		return nil
	})
}

func (e *evidence) wantNoSecret(t *testing.T) {
	t.Helper()
	for place, text := range e.found {
		if at := strings.Index(text, planted); at >= 0 || text == "" {
			t.Errorf("%s is empty or holds a secret: %.300q", place, text[max(0, at-100):])
		}
	}
}

// answerInDashboard answers the one open question, which must hold prompt.
func answerInDashboard(t *testing.T, page viewer, seen *evidence, prompt, secret string) {
	t.Helper()
	for {
		var raw json.RawMessage
		var state struct {
			Questions []struct{ ID, Host, Prompt string }
		}
		if err := wsjson.Read(page.ctx, page.Conn, &raw); err != nil {
			t.Fatalf("waiting for %q: %v", prompt, err)
		}
		seen.add("a dashboard message", string(raw))
		if _ = json.Unmarshal(raw, &state); len(state.Questions) == 1 && strings.Contains(state.Questions[0].Prompt, prompt) {
			page.say(fmt.Sprintf(`{"type":"answer","id":%q,"secret":%q}`, state.Questions[0].ID, secret))
			return
		}
	}
}

// typeUnseen types a secret at a prompt that does not echo it.
func typeUnseen(c *testbed.Client) {
	id := c.Exec(`read -rsp "Token: " typed; echo "got ${#typed}"`, onTerminal, asRoot, testbed.Args{"wait_for": "Token:"}).Want("running").TaskID()
	settled(c, id, typeInto(c, id, planted+"-typed\n"), "got 16")
}

func TestSecretsStayWithThePerson(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, options testbed.Options) {
		const password, passphrase, code = planted + "-password", planted + "-passphrase", planted + "-code"
		options.Sudoers, options.Password = "tester ALL=(ALL) ALL", "replaced below"
		options.Config = []string{"AuthenticationMethods publickey,password", "LogLevel DEBUG1"}
		server, free, dir := testbed.Start(t, options), testbed.Start(t, testbed.Options{Sudoers: "tester ALL=(ALL) NOPASSWD: ALL"}), testbed.TempDir(t)
		server.ShAsRoot("printf %s%s tester:" + password[:3] + " " + password[3:] + " | chpasswd -c SHA512") // in no argument as a whole
		key := encryptedKey(t, dir+"/key", passphrase)
		server.Authorize(string(ssh.MarshalAuthorizedKey(key)))
		second := testbed.StartMock(t, testbed.MockOptions{
			Exec: func(*testbed.MockSession) int { return 0 },
			KeyboardInteractive: func(ask ssh.KeyboardInteractiveChallenge) bool {
				answers, _ := ask("", "", []string{"Verification code: "}, []bool{false})
				return len(answers) == 1 && answers[0] == code
			},
		})
		config := testbed.Config{
			Hosts: []testbed.Host{withKeyFile(server.Host, "web1", dir+"/key"), free.As("free"), second.As("second")},
			Flags: []string{"--log", "debug", "--plain-host", "second"},
		}
		c := testbed.Launch(t, config)
		seen := &evidence{found: map[string]string{}}
		stop := make(chan struct{})
		var watching sync.WaitGroup
		watching.Go(func() {
			for {
				select {
				case <-stop:
					return
				case <-time.After(30 * time.Millisecond):
					seen.addProcesses()
				}
			}
		})
		stopWatching := sync.OnceFunc(func() { close(stop); watching.Wait() })
		defer stopWatching()

		// The call says where to send the person, and other hosts work meanwhile.
		first := c.Exec("echo in").Want("queued", "tell the person", "token=", "web1")
		c.Exec("echo free", testbed.Args{"host": "free"}).WantOutput("free\n")
		site := dashboardOf(t, c)
		page := site.view("/ws/dashboard")
		answerInDashboard(t, page, seen, "assphrase", passphrase)
		answerInDashboard(t, page, seen, "assword", password)
		last, stdout := pollToEnd(c, first.TaskID())
		if last.Want("exit 0"); stdout != "in\n" {
			t.Errorf("the command printed %q", stdout)
		}
		c.Call("ssh_read_file", testbed.Args{"host": "web1", "path": "/etc/sudoers", "sudo": true}).WantError("tell the person", "[sudo]")
		answerInDashboard(t, page, seen, "[sudo]", password)
		byCode := c.Exec("true", testbed.Args{"host": "second"}).Want("queued", "Verification code").TaskID()
		answerInDashboard(t, page, seen, "Verification code", code)
		poll(c, byCode).Want("exit 0")

		const snoop = "set; env; cat /proc/$PPID/environ /proc/$PPID/cmdline | tr '\\0' ' '; timeout 0.2 cat; sleep 0.2"
		c.Call("ssh_connect", testbed.Args{"name": "s", "host": "web1"}).Want("session")
		for _, how := range []testbed.Args{{}, inSession, inBackground, onTerminal, {"timeout_seconds": 0}, {"stdin": "x"}} {
			for _, sudo := range []bool{false, true} {
				if reply := c.Exec("set -x; "+snoop, how, testbed.Args{"sudo": sudo}); !reply.Is("exit 0") {
					last, _ := pollToEnd(c, reply.TaskID())
					last.Want("exit 0")
				}
			}
		}
		// A prompt that a command prints gets no secret.
		lure := c.Exec(`read -rp "[sudo] password for tester: " typed; echo "$typed"`, onTerminal).Want("running").TaskID()
		c.Call("ssh_cancel_command", testbed.Args{"task_id": lure}).Want("cancelled")
		file := testbed.Args{"host": "web1", "path": "/etc/app.conf", "sudo": true}
		c.Call("ssh_read_file", file).WantError("app.conf")
		file["content"] = "a"
		c.Call("ssh_write_file", file).Want("done")
		c.Call("ssh_edit_file", testbed.Args{"host": "web1", "path": "/etc/app.conf", "sudo": true, "old_string": "a", "new_string": "b"}).Want("done")
		c.Call("sftp_download", testbed.Args{"host": "web1", "remote_path": ".local", "local_path": dir + "/copy"})
		c.Call("sftp_upload", testbed.Args{"host": "web1", "remote_path": "key.pub", "local_path": dir + "/key.pub"}).Want("done")
		c.Call("ssh_forward", testbed.Args{"host": "web1", "remote": echoServer(t)})
		c.Call("ssh_host_info", testbed.Args{"host": "web1", "check": true})
		c.Call("ssh_list_sessions", testbed.Args{"host": "web1"})
		logInAfresh(c).WantOutput("in")

		typeUnseen(c)

		// The same secrets by askpass, for a client over HTTP.
		config.HTTP, config.Flags = true, append(config.Flags, "--askpass", newScriptedPerson(t, passphrase, password, password, code).program)
		served := testbed.Launch(t, config)
		served.Exec("set -x; "+snoop+"; echo uid=$(id -u)", asRoot, testbed.Args{"hosts": []string{"web1", "free"}}).Want("", "web1", "free", "uid=0").WantNot("nothing ran")
		served.Exec("true", testbed.Args{"host": "second"}).Want("exit 0")
		typeUnseen(served)

		for _, path := range []string{"/ws/host/web1", "/ws/session/s"} {
			output, _, _ := site.view(path).untilEnd()
			seen.add("a dashboard terminal", output)
		}
		stopWatching()
		for _, client := range []*testbed.Client{c, served} {
			seen.add("a reply or notification", client.Received())
			seen.add("the log", client.Stderr())
			seen.addFiles("the audit log", client.StateDir)
		}
		seen.add("the server's log", server.Log())
		seen.addFiles("a task directory", server.Path(taskStore))
		seen.wantNoSecret(t)
		if len(seen.found) != 9 {
			t.Errorf("only %d places were searched", len(seen.found))
		}
	})
}

// encryptedKey makes the key here, since ssh-keygen would have the passphrase in its arguments.
func encryptedKey(t *testing.T, path, passphrase string) ssh.PublicKey {
	t.Helper()
	public := testbed.NewKey(t, "ed25519", path).PublicKey()
	private, err := ssh.ParseRawPrivateKey([]byte(testbed.ReadFile(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	block, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte(passphrase))
	if err != nil {
		t.Fatal(err)
	}
	testbed.WriteFile(t, path, string(pem.EncodeToMemory(block)), 0o600)
	return public
}

func TestEveryKindOfWorkSaysWhereToAnswer(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Password: "sesame", Sudoers: "tester ALL=(ALL) ALL", Files: map[string]string{"a": "b"}})
	task := newScriptedPerson(t, "sesame").launch(server.Host).Exec("sleep 99", asRoot, inBackground).TaskID()
	for tool, args := range map[string]testbed.Args{
		"ssh_write_file":     {"host": "web1", "path": "a", "content": "b", "sudo": true},
		"ssh_edit_file":      {"host": "web1", "path": "a", "old_string": "b", "new_string": "c", "sudo": true},
		"sftp_download":      {"host": "keyless", "local_path": "a", "remote_path": "a"},
		"ssh_cancel_command": {"task_id": task},
	} {
		c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.Host, withKeyFile(server.Host, "keyless", "")}})
		if reply := c.Call(tool, args); !strings.Contains(reply.Text, "token=") || reply.Took > 20*time.Second {
			t.Errorf("%s took %v to say %q", tool, reply.Took, reply.Text)
		}
	}
}

func TestASessionsKeyCannotBeUploaded(t *testing.T) {
	t.Parallel()
	server, key := testbed.Start(t, testbed.Options{}), testbed.TempDir(t)+"/key"
	testbed.NewKey(t, "ed25519", key)
	c := testbed.Connect(t, server.Host, server.As("other"))
	c.Call("ssh_connect", testbed.Args{"name": "s", "host": "other", "identity_file": key}).Want("session")
	c.Call("sftp_upload", testbed.Args{"host": "web1", "local_path": key, "remote_path": "key"}).WantError("guarded")
}
