package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func TestProcessEndsAndTasksGoOn(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]os.Signal{"stdin": nil, "TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, testbed.Options{})
			c := testbed.Connect(t, server.Host)
			c.StartExec("touch started; until [ -e go ]; do sleep 0.05; done; echo after; exit 6")
			c.Exec("until [ -e started ]; do sleep 0.05; done").Want("exit 0")
			if signal == nil {
				c.CloseStdin()
			} else {
				c.Signal(signal)
			}
			if code := c.Wait(); code != 0 {
				t.Errorf("it exited with %d: %s", code, c.Stderr())
			}
			testbed.Eventually(t, "the idle shells' end", func() bool { return len(server.Processes("_sm_request")) == 1 })

			c = c.Another()
			var listed testbed.Reply
			testbed.Eventually(t, "the task", func() bool {
				listed = c.Call("ssh_list_sessions", testbed.Args{"host": server.Alias})
				return listed.Is("running")
			})
			server.WriteFile("go", "")
			poll(c, listed.TaskID()).Want("exit 6", "after")
			c.CloseStdin()
			c.Wait()
			testbed.Eventually(t, "an empty host", func() bool { return len(server.Processes("")) == 0 })
		})
	}
}

func TestProcessEndsOnAFrozenLink(t *testing.T) {
	t.Parallel()
	link := testbed.NewRelay(t, testbed.Start(t, testbed.Options{}).Host, 0)
	c := openSession(t, link.Host)
	c.Exec("sleep 300", inBackground)
	c.Exec("sleep 300", onTerminal, inBackground)
	link.Freeze()
	c.StartExec("cat", testbed.Args{"stdin": strings.Repeat("x", 8<<20)})
	c.StartExec("true", onTerminal)
	c.StartExec("true", inSession)
	c.Call("ssh_list_sessions", nil)
	c.CloseStdin()
	if code := c.Wait(); code != 0 {
		t.Errorf("it exited with %d: %s", code, c.Stderr())
	}
}

func TestProcessAnswersBesideManyWaitingCalls(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.AnyHost(t))
	id := c.Exec("sleep 300", inBackground).TaskID()
	var polls []*testbed.Pending
	for range 300 {
		polls = append(polls, c.Start("ssh_poll_task", testbed.Args{"task_id": id, "timeout_seconds": 55}))
	}
	c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled")
	for _, waiting := range polls {
		waiting.Wait().Want("cancelled")
	}
}

func TestProcessStopsWhatTheClientCancels(t *testing.T) {
	t.Parallel()
	for _, modern := range []bool{false, true} {
		server := testbed.Start(t, testbed.Options{})
		c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.Host}, Modern: modern})
		call := c.StartExec("sleep 299; touch ran")
		testbed.Eventually(t, "the command", func() bool { return len(server.Processes("sleep 299")) > 0 })
		call.Cancel()
		testbed.Eventually(t, "its end", func() bool { return len(server.Processes("sleep 299")) == 0 })

		c.SendLine(`{"jsonrpc":"2.0","id":"early","method":"tools/call","params":{"name":"ssh_exec","arguments":{"host":"web1","command":"touch ran"}}}` + "\n" +
			`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"early"}}`)
		c.Exec("sleep 0.3; ls").WantNot("ran")
		if call.Done() || strings.Contains(c.Received(), "early") {
			t.Errorf("a cancelled call was answered:\n%s", c.Received())
		}
	}
}

func TestProcessExplainsBadArguments(t *testing.T) {
	t.Parallel()
	c := testbed.Connect(t, testbed.AnyHost(t))
	c.CapMemory()
	for want, args := range map[string]testbed.Args{
		`unknown argument "cmd". ssh_exec takes: command, host`: {"cmd": "true"},
		"needs the argument command":                            {"host": "web1", "command": nil},
		"needs host or session or hosts":                        {"command": "true"},
		"command is empty":                                      {"host": "web1", "command": " "},
		"timeout_seconds must be a number":                      {"host": "web1", "command": "true", "timeout_seconds": "soon"},
		"cannot be negative":                                    {"host": "web1", "command": "true", "timeout_seconds": -1},
		"tty must be true or false":                             {"host": "web1", "command": "true", "tty": "maybe"},
		"not a valid regular expression":                        {"host": "web1", "command": "true", "wait_for": "[y/N"},
		"the limit is 4096":                                     {"host": "web1", "command": "true", "wait_for": strings.Repeat("a", 5000)},
		"NUL":                                                   {"host": "web1", "command": "a\x00"},
		"not both":                                              {"host": "web1", "hosts": "web1", "command": "true"},
		"can each have 16 MiB":                                  {"host": "web1", "command": "cat", "stdin": strings.Repeat("x", 16<<20+1)},
	} {
		if !testbed.Race() || !strings.Contains(want, "MiB") {
			c.Call("ssh_exec", args).WantError(want)
		}
	}
	c.Call("ssh_exec", testbed.Args{"hosts": `["web1"]`, "command": "echo ok", "timeout_seconds": "20", "tty": "false", "cwd": nil, "max_parallel": 2.0}).Want("1 host:", "ok")

	var refusal *testbed.RPCError
	if _, err := c.Request("tools/call", testbed.Args{"name": "ssh_exec", "arguments": testbed.Args{"command": strings.Repeat("x", 33<<20)}}); !errors.As(err, &refusal) ||
		!strings.Contains(refusal.Message, "32 MiB") {
		t.Errorf("a huge request gave %v", err)
	}
	c.SendLine("")
	c.SendLine("{not json")
	c.Exec("echo still here").WantOutput("still here\n")
}

func TestProcessKeepsToItsFlags(t *testing.T) {
	t.Parallel()
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{testbed.AnyHost(t)}, Flags: []string{"--max-wait", "300ms"}, Env: []string{"SSHMCP_MAX_OUTPUT=500"}})
	id := c.Exec("seq 1000; sleep 20; exit 1", testbed.Args{"timeout_seconds": 50}).WantMatch("^(running|queued)").TaskID()
	testbed.Eventually(t, "the output", func() bool {
		time.Sleep(50 * time.Millisecond)
		reply := poll(c, id, testbed.Args{"from_byte": 0})
		if len(reply.Stdout()) > 600 {
			t.Errorf("the reply has %d bytes", len(reply.Text))
		}
		return strings.Contains(reply.Text, "left out")
	})
	c.Call("ssh_cancel_command", testbed.Args{"task_id": id})

	for flag, want := range map[string]string{"--max-wait=0": "must be positive", "--log=loud": "loud", "--read-only-host=root@prod": "would match nothing"} {
		if said, err := testbed.Command(t, testbed.Config{Flags: []string{flag}}).CombinedOutput(); err == nil || !strings.Contains(string(said), want) {
			t.Errorf("%s gave %v: %s", flag, err, said)
		}
	}
}

type listedTool struct {
	Name, Description string
	Annotations       map[string]any
	InputSchema       struct {
		Required   []string
		Properties map[string]struct{ Type any }
	}
}

func listTools(t *testing.T, c *testbed.Client) (tools []listedTool, size int) {
	t.Helper()
	raw, err := c.Request("tools/list", nil)
	var list struct{ Tools []listedTool }
	if err := errors.Join(err, json.Unmarshal(raw, &list)); err != nil {
		t.Fatal(err)
	}
	return list.Tools, len(raw)
}

func TestProcessListsFlatTools(t *testing.T) {
	t.Parallel()
	for _, modern := range []bool{false, true} {
		tools, size := listTools(t, testbed.Launch(t, testbed.Config{Modern: modern}))
		if size > 11_900 || len(tools) != 16 {
			t.Errorf("the list has %d tools in %d bytes", len(tools), size)
		}
		for _, tool := range tools {
			if len(tool.Annotations) != 4 || tool.Description == "" {
				t.Errorf("%s has the annotations %v", tool.Name, tool.Annotations)
			}
			for name, property := range tool.InputSchema.Properties {
				if !matches("^(string|boolean|integer|number|array)$", fmt.Sprint(property.Type)) {
					t.Errorf("%s of %s has the type %v", name, tool.Name, property.Type)
				}
			}
		}
	}
}
