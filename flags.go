package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/sshmcp/sshmcp/tools/policy"
)

// flags apply to every command.
type flags struct {
	set *pflag.FlagSet

	sshConfig, askpass, audit, listen string
	maxWait                           time.Duration
	maxOutput                         int
	limits                            policy.Limits
	plainHosts, localDirs             []string
	log                               slog.Level
	dashboard, version, help          bool
}

func newFlags() *flags {
	f := &flags{set: pflag.NewFlagSet("sshmcp", pflag.ContinueOnError)}
	set := f.set
	set.SortFlags = false
	set.StringVar(&f.sshConfig, "ssh-config", "", "read this `FILE`, as ssh -F")
	set.DurationVar(&f.maxWait, "max-wait", 55*time.Second, "the longest `DURATION` that one call waits")
	set.IntVar(&f.maxOutput, "max-output", 8000, "`BYTES` of command output in one reply; a file read gets four times as much")
	set.BoolVar(&f.dashboard, "dashboard", false, "start the dashboard at once, not at first use")
	set.StringSliceVar(&f.limits.Allow, "allow-host", nil, "only hosts that match a `GLOB` can be used")
	set.StringSliceVar(&f.limits.ReadOnly, "read-only-host", nil, "on hosts that match a `GLOB`, only listing, reading and downloading work")
	set.StringSliceVar(&f.limits.Confirm, "confirm-host", nil, "on hosts that match a `GLOB`, you approve each command, write and forward")
	set.StringSliceVar(&f.plainHosts, "plain-host", nil, "on hosts that match a `GLOB`, each command is sent as it is")
	set.StringArrayVar(&f.localDirs, "local-dir", nil, "transfers may touch only this local `DIR`")
	set.StringVar(&f.askpass, "askpass", "", "the `PROGRAM` that asks you for secrets and approvals (default $SSH_ASKPASS)")
	set.StringVar(&f.audit, "audit", "", "the audit log's `FILE`, or off (default $XDG_STATE_HOME/sshmcp/audit.jsonl)")
	set.TextVar(&f.log, "log", slog.LevelWarn, "`LEVEL` of logging on standard error: debug, info, warn or error")
	set.StringVar(&f.listen, "listen", "", "the `ADDR` of serve (default 127.0.0.1, at $PORT or 8022)")
	set.BoolVar(&f.version, "version", false, "print the version")
	set.BoolVarP(&f.help, "help", "h", false, "print this text")
	return f
}

// parse reads the command line, and then SSHMCP_NAME for each flag that it lacks.
func (f *flags) parse(arguments []string) error {
	if err := f.set.Parse(arguments); err != nil {
		return err
	}
	if err := f.readEnvironment(); err != nil {
		return err
	}
	switch {
	case f.maxWait <= 0:
		return errors.New("--max-wait must be positive, such as 55s")
	case f.maxOutput < 200 || f.maxOutput > 4<<20:
		return errors.New("--max-output must be from 200 to 4194304 bytes")
	}
	return errors.Join(
		f.tidyPaths(), f.tidyGlobs("allow-host", &f.limits.Allow), f.tidyGlobs("read-only-host", &f.limits.ReadOnly),
		f.tidyGlobs("confirm-host", &f.limits.Confirm), f.tidyGlobs("plain-host", &f.plainHosts))
}

// readEnvironment is here because pflag reads no variables.
func (f *flags) readEnvironment() (err error) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		variable := "SSHMCP_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		values := []string{os.Getenv(variable)}
		// Installers commonly set SSHMCP_VERSION for themselves.
		if values[0] == "" || flag.Changed || flag.Name == "version" {
			return
		}
		if flag.Name == "local-dir" { // As a flag it is one path, commas and all.
			values = strings.Split(values[0], ",")
		}
		for _, value := range values {
			if refusal := f.set.Set(flag.Name, value); refusal != nil {
				err = cmp.Or(err, fmt.Errorf("%s: %w", variable, refusal))
			}
		}
	})
	return err
}

// tidyPaths makes each path mean the same in any directory, as setup needs.
func (f *flags) tidyPaths() error {
	if f.sshConfig != "none" {
		f.sshConfig = absolute(f.sshConfig)
	}
	if f.audit != "off" {
		f.audit = absolute(f.audit)
	}
	if filepath.Base(f.askpass) != f.askpass { // A bare name is looked up on PATH.
		f.askpass = absolute(f.askpass)
	}
	for i, dir := range f.localDirs {
		if f.localDirs[i] = absolute(strings.TrimSpace(dir)); f.localDirs[i] == "" {
			return errors.New("--local-dir is empty. Name a directory, or leave the flag out")
		}
	}
	return nil
}

// tidyGlobs keeps a limit from matching nothing by the way that it was typed.
func (f *flags) tidyGlobs(name string, globs *[]string) error {
	if *globs = strings.Fields(strings.Join(*globs, " ")); len(*globs) == 0 && f.set.Changed(name) {
		return fmt.Errorf("--%s is empty. Give a glob, or leave the flag out", name)
	}
	for _, glob := range *globs {
		if strings.ContainsAny(glob, `@![]{}'"`) || strings.Count(glob, ":") == 1 {
			return fmt.Errorf("the host glob %q would match nothing: it has only * and ?, and is matched against the name without user and port", glob)
		}
	}
	return nil
}

// auditFile is "" if the audit log is off.
func (f *flags) auditFile() string {
	switch f.audit {
	case "off":
		return ""
	case "":
		return filepath.Join(stateDir(), "audit.jsonl")
	}
	return f.audit
}
