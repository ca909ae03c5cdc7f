//go:build !windows

package dial

import (
	"cmp"
	"net"
	"os"
	"os/exec"
	"syscall"
)

// lifeline becomes the program in its arguments, and leaves a watcher that signals that
// one process when descriptor 3 closes. That also happens when sshmcp is killed. The process
// leads the watcher's session, so its ID cannot pass to another while the watcher lives.
const lifeline = `(read -r _ <&3; kill -TERM $$) >/dev/null 2>&1 & exec "$@" 3<&-`

// startTied starts cmd so that it ends on release or with this process.
// It has no terminal, on which it could disturb the MCP client's.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	cmd.Args = append([]string{"sh", "-c", lifeline, "sh", cmd.Path}, cmd.Args[1:]...)
	cmd.Path, cmd.ExtraFiles = "/bin/sh", []*os.File{r}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	release = func() { _ = w.Close() }
	if err = cmd.Start(); err != nil {
		release()
	}
	return release, err
}

// shellCommand runs a ProxyCommand the way ssh does.
func shellCommand(command string) *exec.Cmd {
	return exec.Command(cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", "exec "+command)
}

func dialAgent(socket string) (net.Conn, error) { return net.Dial("unix", socket) }
