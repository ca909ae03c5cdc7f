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

// maxWaits stay below the time after which each client gives up on a call.
var maxWaits = map[string]string{
	"claude-desktop": "55s", "cursor": "55s", "claude-code": "110s", "codex": "280s", "vscode": "280s", "gemini": "9m",
}

func clientNames() string { return strings.Join(slices.Sorted(maps.Keys(maxWaits)), ", ") }

type serverEntry struct {
	Name    string            `json:"name,omitempty"`
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env,omitempty"`
}

// setup prints the entry or command on standard output, and where it goes on standard error.
func setup(f *flags, client string) error {
	if maxWaits[client] == "" {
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
	if !slices.Contains(entry.Args, "--max-wait") {
		entry.Args = append(entry.Args, "--max-wait", maxWaits[client])
	}
	command := words(append([]string{path}, entry.Args...))

	var text, where string
	switch client {
	case "claude-desktop":
		// It expands no variables, and does not read the shell's profile.
		if socket := os.Getenv("SSH_AUTH_SOCK"); socket != "" {
			entry.Env = map[string]string{"SSH_AUTH_SOCK": socket}
		}
		text, where = serversFile(entry), "Merge this into claude_desktop_config.json (Settings, Developer, Edit Config), and restart Claude Desktop."
	case "cursor":
		entry.Env = map[string]string{"SSH_AUTH_SOCK": "${env:SSH_AUTH_SOCK}"}
		text, where = serversFile(entry), "Merge this into ~/.cursor/mcp.json."
	case "claude-code":
		text, where = "claude mcp add --scope user ssh -- "+command, "Run this command. Claude Code passes SSH_AUTH_SOCK on by itself."
	case "gemini":
		text = "gemini mcp add -s user -e 'SSH_AUTH_SOCK=$SSH_AUTH_SOCK' ssh " + words([]string{path}) + " -- " + words(entry.Args)
		where = "Run this command."
	case "codex":
		// JSON's strings and arrays are TOML's too.
		text = fmt.Sprintf("[mcp_servers.ssh]\ncommand = %s\nargs = %s\nenv_vars = [\"SSH_AUTH_SOCK\"]\ntool_timeout_sec = 300", toJSON(path, ""), toJSON(entry.Args, ""))
		where = "Add this to ~/.codex/config.toml."
	case "vscode":
		entry.Name = "ssh"
		text, where = "code --add-mcp "+shell.Quote(toJSON(entry, "")), "Run this command. VS Code passes SSH_AUTH_SOCK on by itself."
	}
	fmt.Fprintln(os.Stderr, where)
	fmt.Println(text)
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

func serversFile(entry serverEntry) string {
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

func words(arguments []string) string {
	plain := regexp.MustCompile(`^[\w./=:@-]+$`)
	quoted := slices.Clone(arguments)
	for i, word := range quoted {
		if !plain.MatchString(word) {
			quoted[i] = shell.Quote(word)
		}
	}
	return strings.Join(quoted, " ")
}
