package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

func TestShellKeepsManyCommandsApart(t *testing.T) {
	onAccounts(t, func(t *testing.T, server *testbed.Server) {
		c := testbed.Connect(t, server.Host)
		random := rand.New(rand.NewPCG(3, 3))
		// So many that a shell replaces its cats and its relays.
		for i := range 200 {
			command := fmt.Sprintf("echo %d; echo %[1]d >&2", i)
			if random.IntN(50) == 0 {
				// It prints once the next command has begun.
				command = fmt.Sprintf("%s; setsid sh -c 'until [ -e %d ]; do sleep 0.01; done; echo late; echo late >&2' &", command, i+1)
			}
			wantText(t, c.Exec(fmt.Sprintf(": >%d; %s", i, command)), fmt.Sprintf("exit 0\n%d\n[stderr]\n%[1]d\n", i))
		}
		server.WriteFile("200", "")
	}, "bash", "busybox", "new-sh", "old-sh")
}

// farShell is far enough that one shell takes every command, and that a full pipe stays full.
func farShell(t *testing.T) (*testbed.Server, *testbed.Client) {
	t.Helper()
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	return server, testbed.Connect(t, testbed.NewRelay(t, server.Host, 10*time.Millisecond).Host)
}

func TestShellFreesItsChannelAfterItsLastLanes(t *testing.T) {
	server, c := farShell(t)
	var shell string
	for range 700 {
		if shell = c.Exec(`case $SSHMCP_JOB in *.64.) sleep 300 & ps -o sid= -p $PPID; esac`).Want("exit 0").Stdout(); shell != "" {
			break
		}
	}
	testbed.Eventually(t, "the end of sshd's child", func() bool {
		return server.Sh("ls /proc | grep -cx "+strings.TrimSpace(shell)+" || true") == "0\n"
	})
}

func TestShellOutlivesWhatCommandsDoToTheirPipes(t *testing.T) {
	_, c := farShell(t)
	for range 3 {
		c.Exec("chmod 444 /dev/stdout").Want("exit 0")
		c.Exec("seq 300000").Want("exit 0", "300000\n").WantNot("gap")
		c.Exec("exec dd if=/dev/zero bs=4096 count=5000 oflag=nonblock").Want("exit").WantNot("gap")
	}
}
