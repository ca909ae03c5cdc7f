package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sshmcp/sshmcp/tools/audit"
)

// flags apply to every command. Each can also be set as SSHMCP_NAME.
type flags struct {
	SSHConfig    string           `name:"ssh-config" placeholder:"FILE" type:"path" help:"SSH config to read, as ssh -F."`
	MaxWait      time.Duration    `default:"55s" placeholder:"55s" help:"Longest wait of one call."`
	MaxOutput    int              `default:"8000" placeholder:"8000" help:"Bytes of command output in one reply. A file read gets four times as much."`
	Dashboard    bool             `help:"Start the dashboard at once, not at first use."`
	AllowHost    []string         `placeholder:"GLOB" help:"Only these hosts can be used."`
	ReadOnlyHost []string         `placeholder:"GLOB" help:"On these, only listing, reading and downloading work."`
	ConfirmHost  []string         `placeholder:"GLOB" help:"On these, you approve each command, write and forward."`
	PlainHost    []string         `placeholder:"GLOB" help:"On these, each command is one ordinary exec request, sent as it is."`
	LocalDir     []string         `placeholder:"DIR" type:"path" help:"The only local directories that transfers may touch."`
	Askpass      string           `env:"SSHMCP_ASKPASS,SSH_ASKPASS" placeholder:"PROGRAM" help:"Asks you for secrets and approvals."`
	Audit        string           `placeholder:"FILE" help:"Audit log, or \"off\". By default, sshmcp/audit.jsonl under XDG_STATE_HOME."`
	Log          slog.Level       `default:"warn" placeholder:"warn" help:"Logging on standard error: debug, info, warn or error."`
	Version      kong.VersionFlag `env:"-" help:"Print the version."`
}

// AfterApply is called by kong once the flags are read.
func (f *flags) AfterApply() error {
	// "a, b" in a variable must not make a limit that matches nothing.
	for _, globs := range []*[]string{&f.AllowHost, &f.ReadOnlyHost, &f.ConfirmHost, &f.PlainHost} {
		var split []string
		for _, glob := range *globs {
			if strings.Contains(glob, "@") || strings.Count(glob, ":") == 1 || strings.HasPrefix(glob, "!") {
				return fmt.Errorf("the host glob %q would match nothing: it is matched against the name alone, with * and ?", glob)
			}
			split = append(split, strings.Fields(glob)...)
		}
		*globs = split
	}
	switch {
	case f.MaxWait <= 0:
		return errors.New("--max-wait must be positive, such as 55s")
	case f.MaxOutput < 200 || f.MaxOutput > 4<<20:
		return errors.New("--max-output must be from 200 to 4194304 bytes")
	}
	return nil
}

// stateDir is where sshmcp keeps its own files.
func stateDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "sshmcp")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		// Some clients start their servers with no HOME.
		if account, err := user.Current(); err == nil {
			home = account.HomeDir
		}
	}
	return filepath.Join(home, ".local", "state", "sshmcp")
}

func (f *flags) auditLog() audit.Log {
	switch f.Audit {
	case "off":
		return ""
	case "":
		return audit.Log(filepath.Join(stateDir(), "audit.jsonl"))
	}
	return audit.Log(kong.ExpandPath(f.Audit))
}
