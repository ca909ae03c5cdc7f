package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// client is an MCP client that setup knows.
type client struct {
	maxWait string // below the time after which it gives up on a call
	where   string // what the person does with the text
	text    func(serverEntry) string
}

type serverEntry struct {
	Name    string            `json:"name,omitempty"`
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env,omitempty"`
}

var clients = map[string]client{
	"claude-desktop": {"55s", "Merge this into claude_desktop_config.json (Settings, Developer, Edit Config), and restart Claude Desktop.", func(e serverEntry) string {
		// It expands no variables, and does not read the shell's profile.
		return serversFile(e, os.Getenv("SSH_AUTH_SOCK"))
	}},
	"cursor": {"55s", "Merge this into ~/.cursor/mcp.json.", func(e serverEntry) string {
		return serversFile(e, "${env:SSH_AUTH_SOCK}")
	}},
	"claude-code": {"110s", "Run this command. Claude Code passes SSH_AUTH_SOCK on by itself.", func(e serverEntry) string {
		return "claude mcp add --scope user ssh -- " + shellWords(e.Command) + " " + shellWords(e.Args...)
	}},
	"gemini": {"9m", "Run this command.", func(e serverEntry) string {
		return "gemini mcp add -s user -e 'SSH_AUTH_SOCK=$SSH_AUTH_SOCK' ssh " + shellWords(e.Command) + " -- " + shellWords(e.Args...)
	}},
	"codex": {"280s", "Add this to ~/.codex/config.toml.", func(e serverEntry) string {
		// JSON's strings and arrays are TOML's too.
		return fmt.Sprintf("[mcp_servers.ssh]\ncommand = %s\nargs = %s\nenv_vars = [\"SSH_AUTH_SOCK\"]\ntool_timeout_sec = 300", toJSON(e.Command, ""), toJSON(e.Args, ""))
	}},
	"vscode": {"280s", "Run this command. VS Code passes SSH_AUTH_SOCK on by itself.", func(e serverEntry) string {
		e.Name = "ssh"
		return "code --add-mcp " + shellWords(toJSON(e, ""))
	}},
}

func clientNames() string { return strings.Join(slices.Sorted(maps.Keys(clients)), ", ") }

// setup prints the entry or command on standard output, and where it goes on standard error.
func setup(f *flags, name string) error {
	c, known := clients[name]
	if !known {
		return fmt.Errorf("setup needs one of these clients: %s", clientNames())
	}
	path, err := os.Executable()
	if err != nil {
		return err
	}
	if strings.Contains(path, "go-build") {
		fmt.Fprintln(os.Stderr, `This binary is a temporary one of "go run". Install sshmcp, and run this again.`)
	}
	entry := serverEntry{Command: path, Args: givenFlags(f.set)}
	if !f.set.Changed("max-wait") {
		entry.Args = append(entry.Args, "--max-wait", c.maxWait)
	}
	fmt.Fprintln(os.Stderr, c.where)
	fmt.Println(c.text(entry))
	return nil
}

// givenFlags repeats the flags of this command line, with paths made absolute.
func givenFlags(set *pflag.FlagSet) (arguments []string) {
	set.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if flag.Value.Type() == "bool" {
				arguments = append(arguments, "--"+flag.Name+"="+value)
			} else {
				arguments = append(arguments, "--"+flag.Name, value)
			}
		}
	})
	return arguments
}

func serversFile(entry serverEntry, agentSocket string) string {
	if agentSocket != "" {
		entry.Env = map[string]string{"SSH_AUTH_SOCK": agentSocket}
	}
	return toJSON(map[string]any{"mcpServers": map[string]any{"ssh": entry}}, "  ")
}

func toJSON(value any, indent string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Strings, and lists and maps of them, always encode.
	return strings.TrimSpace(text.String())
}

// shellWords quotes only the arguments that need it, as a person reads the command.
func shellWords(arguments ...string) string {
	plain := regexp.MustCompile(`^[\w./=:@-]+$`)
	quoted := slices.Clone(arguments)
	for i, word := range quoted {
		if !plain.MatchString(word) {
			quoted[i] = shell.Quote(word)
		}
	}
	return strings.Join(quoted, " ")
}
