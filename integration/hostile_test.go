package integration

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// posed is set once poseAsShell has found the nonces.
var posed atomic.Bool

// poseAsShell answers the hello, and learns the two nonces from the set-up.
func poseAsShell(s *testbed.MockSession) (shell, command string) {
	_, _ = io.WriteString(s.Stderr(), "\x1eerr")
	_, _ = io.WriteString(s, "\x1eout")
	nonces := regexp.MustCompile(` nonce=((\w+)-) _`)
	for input, seen := bufio.NewReader(s), ""; ; {
		word, err := input.ReadString('_')
		if seen = seen[max(0, len(seen)-100):] + word; err != nil || strings.HasSuffix(seen, " _") && nonces.MatchString(seen) {
			go func() { _, _ = io.Copy(io.Discard, input) }()
			match := append(nonces.FindStringSubmatch(seen), "", "", "")
			posed.CompareAndSwap(false, err == nil)
			return "\x1e" + match[1], "\x1e" + match[2]
		}
	}
}

func floodWith(s *testbed.MockSession, text string) {
	block := strings.Repeat(text, 1+(64<<10)/len(text))
	for range 1500 {
		if _, err := io.WriteString(s, block); err != nil {
			return
		}
	}
}

func TestAHostileServerGetsNoFalseSuccessAndNoHang(t *testing.T) {
	t.Parallel()
	t.Cleanup(func() {
		if !posed.Load() {
			t.Error("no server learned the nonces, so none forged a mark")
		}
	})
	for name, behave := range map[string]func(*testbed.MockSession){
		"stalls at once":      func(*testbed.MockSession) {},
		"stalls after hello":  func(s *testbed.MockSession) { poseAsShell(s) },
		"floods before hello": func(s *testbed.MockSession) { floodWith(s, "noise") },
		"never ends a mark":   func(s *testbed.MockSession) { shell, _ := poseAsShell(s); floodWith(s, shell) },
		"floods its state": func(s *testbed.MockSession) {
			_, command := poseAsShell(s)
			floodWith(s, command+"dir "+strings.Repeat("x", 999)+"\n")
		},
		"floods with tasks": func(s *testbed.MockSession) { shell, _ := poseAsShell(s); floodWith(s, shell+"task "+storedTask+"\n") },
		"repeats every signal": func(s *testbed.MockSession) {
			shell, command := poseAsShell(s)
			floodWith(s, repeatedMarks(shell, command))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mock := testbed.StartMock(t, testbed.MockOptions{Exec: func(s *testbed.MockSession) int {
				behave(s)
				<-s.Done
				return -1
			}})
			c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{mock.Host}, Flags: []string{"--max-wait=1s"}})
			c.CapMemory()
			for _, reply := range []testbed.Reply{c.Exec("true"), c.Call("ssh_connect", testbed.Args{"name": "s", "host": mock.Alias})} {
				if reply.Is("exit") || reply.Is("session") || len(reply.Text) > 9000 {
					t.Errorf("the reply has %d bytes: %.200s", len(reply.Text), reply.Text)
				}
			}
			if peak := c.PeakRSS(); peak > 100<<20 && !testbed.Race() {
				t.Errorf("sshmcp held %d MB", peak>>20)
			}
			c.CloseStdin()
			if code := c.Wait(); code != 0 {
				t.Errorf("it exited with %d", code)
			}
		})
	}
}

const storedTask = `running , web 1 2 cccccccccccc.1. 0 0 whole {"format":1,"name":"aaaaaaaaaaaa","nonce":"bbbbbbbbbbbb"}`

func repeatedMarks(shell, command string) string {
	return fmt.Sprintf("%[1]sstarted 1 2\n%[1]stied\n%[1]sswitched\n%[1]sready x\n%[2]sexit\n%[2]sexit 0\n%[2]ssaved\n", shell, command)
}

func TestCountsHaveLimits(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{server.Host}, Unrecorded: true, Flags: []string{"--audit=off"}})
	c.CapMemory()
	c.Call("ssh_connect", testbed.Args{"name": "s", "host": server.Alias}).Want("session")
	c.Exec("sleep 300", inSession, testbed.Args{"timeout_seconds": 0.1})
	for range 4999 {
		c.Exec("true", inSession, testbed.Args{"timeout_seconds": 0}).Want("queued")
	}
	c.Exec("true").WantError("5000 jobs are unfinished")
	c.Call("ssh_cancel_command", inSession).Want("cancelled", "4999 queued")

	for i := range 999 {
		c.Call("ssh_connect", testbed.Args{"name": fmt.Sprint(i), "host": server.Alias}).Want("session")
	}
	c.Call("ssh_connect", testbed.Args{"name": "more", "host": server.Alias}).WantError("1000 sessions are open")
	c.Exec("true", testbed.Args{"hosts": strings.Fields(numbers(2001))}).WantError("more than 2000 hosts")
	c.Exec("true", testbed.Args{"hosts": strings.Repeat("*w", 3000)}).WantError("4096 bytes")
	if peak := c.PeakRSS(); peak > 150<<20 && !testbed.Race() {
		t.Errorf("sshmcp held %d MB", peak>>20)
	}
}
