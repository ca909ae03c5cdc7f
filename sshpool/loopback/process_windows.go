package loopback

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"
)

func ownSession() *syscall.SysProcAttr { return nil }

func signalName(*os.ProcessState) string { return "" }

func startTerminal(*exec.Cmd, *pty.Winsize) (*os.File, error) { return nil, pty.ErrUnsupported }
