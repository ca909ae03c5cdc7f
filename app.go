package main

import (
	"cmp"
	"os"

	"github.com/sshmcp/sshmcp/dashboard"
	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/ask"
	"github.com/sshmcp/sshmcp/sshpool/files/guard"
	"github.com/sshmcp/sshmcp/tools"
	"github.com/sshmcp/sshmcp/tools/audit"
)

// app is the parts of a running sshmcp, wired together.
type app struct {
	pool      *sshpool.Pool
	tools     *tools.Server
	dashboard *dashboard.Server
}

func newPerson(f *flags) *ask.Person { return ask.New(cmp.Or(f.askpass, os.Getenv("SSH_ASKPASS"))) }

// ownFiles has both askpass programs, since the ssh of a ProxyCommand knows only the variable.
func ownFiles(f *flags) []string {
	return append(audit.Log(f.auditFile()).Files(), stateDir(), guard.Program(f.askpass), guard.Program(os.Getenv("SSH_ASKPASS")))
}

func newPool(f *flags, person *ask.Person) *sshpool.Pool {
	return sshpool.New(sshpool.Options{ConfigFile: f.sshConfig, Person: person, PlainHosts: f.plainHosts, StateDir: stateDir()})
}

func newApp(f *flags) *app {
	pool := newPool(f, newPerson(f))
	board := dashboard.New(pool, version, defaultAddr())
	return &app{pool: pool, dashboard: board, tools: tools.New(pool, tools.Options{
		Version: version, MaxWait: f.maxWait, MaxOutput: f.maxOutput, Limits: f.limits, Audit: audit.Log(f.auditFile()),
		LocalDirs: f.localDirs, OwnFiles: ownFiles(f), Dashboard: board.URL,
	})}
}

// close ends the pool first: closing an HTTP connection would cancel its command.
func (a *app) close() {
	a.pool.Close()
	a.tools.Close()
	a.dashboard.Close()
}
