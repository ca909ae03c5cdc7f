package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// The other SSH MCP servers, by their names on npm.
const (
	sshMCP     = "ssh-mcp"
	sshManager = "mcp-ssh-manager"
)

// node returns the command line of an installed peer.
func (s *site) node(peer, script string) []string {
	node, err := exec.LookPath("node")
	path := filepath.Join(s.bench.peers, "node_modules", peer, script)
	if _, missing := os.Stat(path); err != nil || missing != nil {
		testbed.Skip(s, "node and "+peer+", which scripts/bench.sh installs")
	}
	return []string{node, path}
}

// sshMCPConfig knows only the site's host, and asks for no approvals.
func (s *site) sshMCPConfig() testbed.Config {
	config := testbed.WriteFile(s, filepath.Join(testbed.TempDir(s), "config.toml"), fmt.Sprintf(`[defaults]
defaultProfile = "dev"
commandMaxChars = 0
transferRoot = %q

[[profiles]]
name = "dev"
host = %q
port = %d
user = %q
auth = "key"
keyRef = %q
role = "admin"
approvalPolicy = "auto"
`, s.dir, s.host.Hostname, s.host.Port, s.host.User, s.host.KeyFile), 0o600)
	return testbed.Config{Argv: append(s.node(sshMCP, "build/index.js"), "--config="+config)}
}

func (s *site) sshManagerConfig() testbed.Config {
	const prefix = "SSH_SERVER_DEV_"
	return testbed.Config{Argv: s.node(sshManager, "src/index.js"), Env: []string{
		prefix + "HOST=" + s.host.Hostname, fmt.Sprint(prefix, "PORT=", s.host.Port),
		prefix + "USER=" + s.host.User, prefix + "KEYPATH=" + s.host.KeyFile,
	}}
}

// enterPeerCommand enters both peers, with a command whose output holds want.
func (s *site) enterPeerCommand(command, want string) {
	first, second := s.launch(s.sshMCPConfig()), s.launch(s.sshManagerConfig())
	s.peer(sshMCP, func() float64 {
		return took(first.Call("run-command", args{"command": command}).Want("", want))
	})
	s.peer(sshManager, func() float64 {
		return took(second.Call("ssh_execute", args{"server": "dev", "command": command}).Want("", want))
	})
}
