package dial

import (
	"net"
	"os/exec"
	"strings"
	"syscall"

	"github.com/Microsoft/go-winio"
)

// startTied starts cmd so that it ends on release. If sshmcp is killed, it sees its input end.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	return func() { _ = cmd.Process.Kill() }, cmd.Start()
}

// shellCommand passes the command line on whole, as cmd.exe does not follow Go's quoting.
func shellCommand(command string) *exec.Cmd {
	cmd := exec.Command("cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + command + `"`}
	return cmd
}

func dialAgent(socket string) (net.Conn, error) {
	if pipe := strings.ReplaceAll(socket, "/", `\`); strings.HasPrefix(pipe, `\\.\pipe\`) {
		return winio.DialPipe(pipe, nil)
	}
	return net.Dial("unix", socket)
}
