package integration

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
	"github.com/sshmcp/sshmcp/tools/audit"
)

func readAudit(t *testing.T, paths ...string) (entries []audit.Entry) {
	t.Helper()
	for _, path := range paths {
		for line := range strings.Lines(testbed.ReadFile(t, path)) {
			var entry audit.Entry
			if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Format != 1 || entry.Time.IsZero() {
				t.Fatalf("%s has the line %.200q: %v", path, line, err)
			}
			entries = append(entries, entry)
		}
	}
	return entries
}

func TestAuditRecordsActionsAndRefusals(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	state := testbed.TempDir(t)
	path := state + "/sshmcp/audit.jsonl"
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.Host, server.As("prod")}, Flags: []string{"--read-only-host=prod"}, Env: []string{"XDG_STATE_HOME=" + state}})

	long := "touch started; until [ -e go ]; do sleep 0.05; done; exit 3 #" + strings.Repeat("x", 9000)
	call := c.StartExec(long, testbed.Args{"stdin": "PRIVATE"})
	testbed.Eventually(t, "the command", func() bool { return server.Exists("started") })
	if before := readAudit(t, path); len(before) != 1 || len(before[0].Command) != 4096 || before[0].SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(long))) {
		t.Errorf("while the command runs, the log has %.300v", before)
	}
	server.WriteFile("go", "")
	call.Wait()
	c.Exec("reboot", testbed.Args{"host": "prod"})
	c.Call("ssh_write_file", testbed.Args{"host": "web1", "path": "note", "content": "PRIVATE"})
	c.Call("ssh_edit_file", testbed.Args{"host": "web1", "path": "note", "old_string": "PRIVATE ", "new_string": "PRIVATE"})
	typeInto(c, c.Exec("printf '> '; read -r a", onTerminal).TaskID(), "PRIVATE\n")

	var got []string
	for _, entry := range readAudit(t, path)[:7] {
		got = append(got, fmt.Sprintf("%s %s %s@%s %v %.17s", entry.Event, entry.Tool, entry.User, entry.Host, entry.Paths, entry.Outcome))
	}
	want := strings.ReplaceAll(`start ssh_exec USER@web1 [] |end ssh_exec USER@web1 [] exit 3|refused ssh_exec @prod [] prod is read-only|`+
		`start ssh_write_file USER@web1 [note] |end ssh_write_file USER@web1 [] done created note|start ssh_edit_file USER@web1 [note] |end ssh_edit_file USER@web1 [] error`, "USER", server.User)
	if strings.Join(got, "|") != want {
		t.Errorf("the log has\n%s", strings.Join(got, "\n"))
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 || strings.Contains(testbed.ReadFile(t, path), "PRIVATE") {
		t.Errorf("the log has mode %v, or private text", info.Mode())
	}
}

func TestAuditHasEachHostsOwnOutcome(t *testing.T) {
	t.Parallel()
	host, path := testbed.AnyHost(t), testbed.TempDir(t)+"/audit.jsonl"
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{host, host.As("loop").With("ProxyJump loop")}, Flags: []string{"--audit", path}})
	c.Exec("true", testbed.Args{"hosts": []string{host.Alias, "loop"}})
	c.Exec("true", testbed.Args{"hosts": []string{"loop", host.Alias}, "stop_on_error": true})
	c.Exec(" ", testbed.Args{"hosts": []string{host.Alias}}).WantError("empty")
	var got []string
	started := map[string]bool{}
	for _, entry := range readAudit(t, path) {
		switch action := entry.ID + entry.Host; {
		case entry.Event == "start":
			started[action] = entry.Host == "loop" || entry.User == host.User
		case started[action] == (entry.Event == "end"):
			got = append(got, entry.Outcome)
		}
	}
	if strings.Join(got, ", ") != "exit 0, failed, failed, skipped, error" {
		t.Errorf("the outcomes are %q", got)
	}
}

func TestAuditNamesWhatWasRefusedOrLeftRunning(t *testing.T) {
	t.Parallel()
	server, path := testbed.Start(t, testbed.Options{}), testbed.TempDir(t)+"/audit.jsonl"
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.Host, server.As("web2")}, Flags: []string{"--audit", path, "--read-only-host=web2"}})
	c.Exec("true", testbed.Args{"hosts": "web*"}).WantError("read-only")
	c.Exec("true", testbed.Args{"approve": true}).WantError("unknown argument")
	c.Call("sftp_upload", testbed.Args{"host": "web1", "local_path": path, "remote_path": "log"}).WantError("guarded")
	c.StartExec("echo up; touch started; sleep 60")
	testbed.Eventually(t, "the command", func() bool { return server.Exists("started") })
	c.CloseStdin()
	c.Wait()
	var got []string
	for _, entry := range readAudit(t, path) {
		got = append(got, fmt.Sprintf("%s %s %.15s", entry.Event, entry.Host, entry.Outcome))
	}
	want := "refused web* web2 is read-on|refused web1 bad arguments|start web1 |end web1 the local path |start web1 |end web1 lost task=web1:"
	if strings.Join(got, "|") != want {
		t.Errorf("the log has\n%s", strings.Join(got, "\n"))
	}
}

func TestAuditHasAFleetsCommandInFullOnce(t *testing.T) {
	t.Parallel()
	host := testbed.AnyHost(t)
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{host, host.As("web2")}})
	c.Exec("true #"+strings.Repeat("x", 1000), testbed.Args{"hosts": "web*"})
	if lines := readAudit(t, c.StateDir+"/sshmcp/audit.jsonl"); len(lines[0].Command) != 1006 || len(lines[1].Command) != 200 || lines[0].SHA256 != lines[1].SHA256 {
		t.Errorf("the log has %v", lines)
	}
}

func TestAuditRotatesUnderTwoProcesses(t *testing.T) {
	t.Parallel()
	const old = `{"format":1,"time":"2027-01-01T00:00:00Z","id":"aaaaaaaaaaaa","event":"start","tool":"old","command":"`
	line := old + strings.Repeat("x", 1<<20-len(old)-10_000) + "\"}\n"
	path := testbed.WriteFile(t, testbed.TempDir(t)+"/audit.jsonl", strings.Repeat(line, 16), 0o600)
	first := testbed.Launch(t, testbed.Config{Flags: []string{"--audit", path, "--allow-host=none"}})
	var calls []*testbed.Pending
	for _, c := range []*testbed.Client{first, first.Another()} {
		for range 100 {
			calls = append(calls, c.StartExec(strings.Repeat("y", 5000), testbed.Args{"host": "web1"}))
		}
	}
	for _, call := range calls {
		call.Wait().WantError("not allowed").WantNot("audit")
	}
	rotated, _ := filepath.Glob(path + ".[0-9]")
	if entries := readAudit(t, append(rotated, path)...); len(rotated) != 1 || len(entries) != 216 {
		t.Errorf("%d lines are in %v and the log", len(entries), rotated)
	}
}

func TestAuditSaysWhenItCannotBeWritten(t *testing.T) {
	t.Parallel()
	blocker := testbed.WriteFile(t, testbed.TempDir(t)+"/file", "", 0o600)
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{testbed.AnyHost(t)}, Flags: []string{"--audit", blocker + "/audit.jsonl"}})
	c.Exec("echo ran").Want("exit 0", "audit log cannot be written").WantOutput("ran\n")
	testbed.Eventually(t, "the message", func() bool { return strings.Contains(c.Stderr(), "audit log cannot be written") })
}
