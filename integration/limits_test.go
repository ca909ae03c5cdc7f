package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// callsOn builds a call of each tool for each way in which it can name a host.
// It reads the tool list, so a new tool is covered without being asked.
func callsOn(t *testing.T, c *testbed.Client, ways map[string][]any) (calls map[string][]testbed.Args) {
	t.Helper()
	local := testbed.WriteFile(t, testbed.TempDir(t)+"/data", "local", 0o644)
	samples := testbed.Args{
		"command": "touch changed", "name": "opened", "path": "data", "content": "changed", "old_string": "old", "new_string": "changed",
		"local_path": local, "remote_path": "data", "remote": "localhost:9",
	}
	calls = map[string][]testbed.Args{}
	tools, _ := listTools(t, c)
	for _, tool := range tools {
		for way, values := range ways {
			for _, value := range values {
				if _, takes := tool.InputSchema.Properties[way]; !takes || tool.Annotations["openWorldHint"] == false {
					continue
				}
				args := testbed.Args{way: value}
				for _, name := range tool.InputSchema.Required {
					if args[name] == nil {
						args[name] = samples[name]
					}
				}
				if tool.Name == "ssh_send_input" {
					args["text"] = "x"
				}
				calls[tool.Name] = append(calls[tool.Name], args)
			}
		}
		if len(calls[tool.Name]) == 0 && tool.Annotations["openWorldHint"] == true {
			t.Errorf("%s reaches hosts in a way that this test does not know", tool.Name)
		}
	}
	return calls
}

func TestLimitsHoldForEveryTool(t *testing.T) {
	t.Parallel()
	reading := []string{"ssh_host_info", "ssh_list_sessions", "ssh_poll_task", "ssh_read_file", "sftp_download", "ssh_disconnect"}
	for flag, free := range map[string][]string{
		"--allow-host=other":    nil,
		"--read-only-host=PRO*": reading,
		"--confirm-host=prod":   append([]string{"ssh_connect", "ssh_cancel_command"}, reading...),
	} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, testbed.Options{Files: map[string]string{"data": "old"}})
			prod := server.As("prod")
			earlier := testbed.Connect(t, prod)
			task := earlier.Exec("true", inBackground).TaskID()
			c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{prod, server.As("other")}, Flags: []string{flag}, Elicit: testbed.Decline})

			spellings := []any{"prod", prod.User + "@prod", fmt.Sprint("prod:", prod.Port)}
			ways := map[string][]any{"host": spellings, "hosts": {"prod", []string{"other", "prod"}}, "task_id": {task, prod.User + "@" + task}}
			if strings.Contains(flag, "confirm") {
				c.Call("ssh_connect", testbed.Args{"name": "s", "host": "prod"}).Want("session")
				ways["hosts"] = append(ways["hosts"], "*")
				c.Exec("touch changed", inSession).WantError("--confirm-host")
				c.Call("ssh_write_file", testbed.Args{"session": "s", "path": "data", "content": "changed"}).WantError("--confirm-host")
			}
			name, _, _ := strings.Cut(flag, "=")
			for tool, calls := range callsOn(t, c, ways) {
				for _, args := range calls {
					if reply := c.Call(tool, args); slices.Contains(free, tool) {
						reply.WantNot(name)
					} else {
						reply.WantError(name)
					}
				}
			}
			c.Call("ssh_read_file", testbed.Args{"host": "prod", "path": "data", "sudo": true}).WantError(name)

			// No other name reaches the machine, not even to read.
			address := fmt.Sprintf("%s@%s", prod.User, prod.Addr())
			others := map[string][]any{"host": {address, "Prod", "prod.", "other:1"}, "hosts": {address}, "task_id": {address + ":aaaaaaaaaaaa"}}
			for tool, calls := range callsOn(t, c, others) {
				for _, args := range calls {
					c.Call(tool, args).WantError("not allowed")
				}
			}
			if server.Exists("changed") || server.ReadFile("data") != "old" {
				t.Error("the limited host was changed")
			}
			c.Exec("echo free", testbed.Args{"host": "other"}).WantOutput("free\n")
		})
	}
}

func TestLimitsHoldForAnAllowedAddress(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	other := testbed.NewRelay(t, server.Host, 0).As("other")
	for _, limit := range []string{"--read-only-host", "--confirm-host"} {
		c := testbed.Launch(t, testbed.Config{
			Hosts: []testbed.Host{server.As("prod"), other}, SSHConfig: fmt.Sprintf("Host *\nIdentityFile %q", server.KeyFile),
			Flags: []string{"--allow-host=*", limit + "=prod"}, Elicit: testbed.Decline,
		})
		for _, name := range []string{"127.0.0.1", "127.1", "LocalHost", "[::ffff:127.0.0.1]"} {
			c.Exec("true", testbed.Args{"host": fmt.Sprintf("%s@%s:%d", server.User, name, server.Port)}).WantError(limit)
		}
		c.Call("ssh_host_info", testbed.Args{"host": server.User + "@" + server.Addr(), "check": true}).Want("", "sudo: not tried")
		c.Exec("true", testbed.Args{"host": server.User + "@" + other.Addr()}).Want("exit 0")
	}
}

func TestLimitsFollowATaskToItsHost(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	var agree atomic.Bool
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.As("prod"), server.As("other")}, Flags: []string{"--confirm-host=prod"},
		Elicit: func(q testbed.Question) testbed.Answer {
			if agree.Load() {
				return testbed.Accept(q)
			}
			return testbed.Decline(q)
		}})
	agree.Store(true)
	id := c.Exec("", onTerminal).TaskID()
	agree.Store(false)
	typeInto(c, strings.Replace(id, "prod", "other", 1), "touch changed\n").WantError("prod needs the person's approval")
	if poll(c, id, testbed.Args{"timeout_seconds": 0.3}); server.Exists("changed") {
		t.Error("the keys were typed")
	}
}

func TestApprovalByElicitation(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	answers := map[string]testbed.Answer{
		"declined": {Action: "decline"}, "cancelled": {Action: "cancel"}, "empty": {Action: "accept"},
		"unticked": {Action: "accept", Content: testbed.Args{"approve": false}},
	}
	silent := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.Host}, Flags: []string{"--confirm-host=*", "--max-wait=1s"},
		Elicit: func(testbed.Question) testbed.Answer { return testbed.Answer{} }})
	silent.Exec("touch silent").WantError("nothing was done", "did not answer")
	for _, modern := range []bool{false, true} {
		var asked atomic.Int32
		c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.Host}, Modern: modern, Flags: []string{"--confirm-host=*"},
			Elicit: func(q testbed.Question) testbed.Answer {
				asked.Add(1)
				for name, answer := range answers {
					if strings.Contains(q.Message, "touch "+name) {
						return answer
					}
				}
				if !strings.Contains(q.Message, "ssh_exec on web1") || !strings.Contains(q.Message, `echo yes #\x1b[2K\r`) || q.Schema.Properties["approve"].Type != "boolean" {
					t.Errorf("the question is %+v", q)
				}
				return testbed.Accept(q)
			}})
		for name := range answers {
			c.Exec("touch " + name).WantError("nothing was done")
		}
		asked.Store(0)
		for range 2 {
			c.Exec("ls; echo yes #\x1b[2K\r").Want("exit 0").WantOutput("yes\n")
		}
		if asked.Load() != 2 {
			t.Errorf("two calls asked %d times", asked.Load())
		}
	}
}

func TestApprovalCannotBeForgedOrReused(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.Host}, Modern: true, Flags: []string{"--confirm-host=*"}, Elicit: testbed.Decline})
	type result struct {
		RequestState string
		IsError      bool
	}
	send := func(command, state string) (got result) {
		params := testbed.Args{"name": "ssh_exec", "arguments": testbed.Args{"host": "web1", "command": command}, "requestState": state,
			"inputResponses": testbed.Args{"approve": testbed.Args{"action": "accept", "content": testbed.Args{"approve": true}}}}
		if raw, err := c.Request("tools/call", params); err != nil || json.Unmarshal(raw, &got) != nil {
			t.Fatalf("%s: %v", raw, err)
		}
		return got
	}
	const approved = "echo x >>count"
	if !send(approved, "made-up").IsError || !send("echo other >>count", send(approved, "").RequestState).IsError {
		t.Error("a forged approval was taken")
	}
	state := send(approved, "").RequestState
	if send(approved, state).IsError || !send(approved, state).IsError {
		t.Error("an approval must work exactly once")
	}
	if got := server.ReadFile("count"); got != "x\n" {
		t.Errorf("count is %q", got)
	}
}

func TestApprovalByAskpass(t *testing.T) {
	t.Parallel()
	host := testbed.AnyHost(t)
	askpass := testbed.WriteFile(t, testbed.TempDir(t)+"/askpass", "#!/bin/sh\ncase $SSH_ASKPASS_PROMPT$1 in confirm*harmless*) exit 0;; esac; exit 1\n", 0o755)
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{host}, Flags: []string{"--confirm-host=*"}, Env: []string{"SSH_ASKPASS=" + askpass}})
	c.Exec("echo harmless").WantOutput("harmless\n")
	c.Exec("echo risky").WantError("did not agree")
	testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{host}, Flags: []string{"--confirm-host=*"}}).Exec("true").WantError("cannot be asked")
}

func TestApprovalsKeepASessionsOrder(t *testing.T) {
	t.Parallel()
	secondApproved := make(chan struct{})
	host := testbed.AnyHost(t)
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{host}, Flags: []string{"--confirm-host=*"}, Elicit: func(q testbed.Question) testbed.Answer {
		if strings.Contains(q.Message, "pwd") {
			close(secondApproved)
		} else {
			<-secondApproved
			time.Sleep(200 * time.Millisecond)
		}
		return testbed.Accept(q)
	}})
	c.Call("ssh_connect", testbed.Args{"name": "s", "host": host.Alias}).Want("session")
	c.StartExec("cd /usr", inSession)
	c.Exec("pwd", inSession).WantOutput("/usr")
}
