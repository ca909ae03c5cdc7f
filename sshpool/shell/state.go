package shell

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxState bounds a session's variables and functions.
const maxState = 8 << 20

// State is what a session carries from one command to the next: its directory,
// and a script that restores its variables, functions and options.
type State struct {
	Dir string

	text     string
	options  string          // a "set" command, run last so that it traces none of ours
	exported map[string]bool // every name that was ever exported, as the login may export it again
	// POSIX sh cannot list its functions, so those that commands define are kept here.
	posix     bool
	functions map[string]string
}

var exportedName = regexp.MustCompile(`(?:declare -\w*x\w*|(?m:^)export) ([A-Za-z_]\w*)`)

// Next returns the state after a command, from what the command reported.
func (s *State) Next(reported *State, script string) *State {
	next := *reported
	next.exported, next.functions = map[string]bool{}, map[string]string{}
	maps.Copy(next.exported, s.exported)
	maps.Copy(next.functions, s.functions)
	for _, match := range exportedName.FindAllStringSubmatch(next.text, -1) {
		next.exported[match[1]] = true
	}
	delete(next.exported, "SSH_AUTH_SOCK")
	if next.posix {
		next.noteFunctions(script)
		next.text += strings.Join(slices.Sorted(maps.Values(next.functions)), "")
	}
	return &next
}

// In returns the state with another directory.
func (s *State) In(dir string) *State {
	moved := *s
	moved.Dir = dir
	return &moved
}

// Posix reports that the host has no bash, so that functions from sourced files are not kept.
func (s *State) Posix() bool { return s.posix }

func (s *State) noteFunctions(script string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return // The shell has said what is wrong with it.
	}
	for _, statement := range file.Stmts {
		switch command := statement.Cmd.(type) {
		case *syntax.FuncDecl:
			var text strings.Builder
			if command.Name != nil && syntax.NewPrinter().Print(&text, statement) == nil {
				s.functions[command.Name.Value] = text.String() + "\n"
			}
		case *syntax.CallExpr:
			if words := command.Args; len(words) > 2 && words[0].Lit() == "unset" && words[1].Lit() == "-f" {
				for _, name := range words[2:] {
					delete(s.functions, name.Lit())
				}
			}
		}
	}
}

func (s *State) restore() string {
	// "command" keeps an error from ending a POSIX shell.
	return "command unset -v _sm_unused " + strings.Join(slices.Collect(maps.Keys(s.exported)), " ") + "\ncommand eval \"$_sm_state\"\n"
}

// stateReader puts a State together from the marks that session.sh sends.
type stateReader struct {
	dir     []string
	size    int
	options string
	text    strings.Builder
	posix   bool
	state   *State // set once all has arrived
}

func (r *stateReader) read(kind, value string) {
	if r.size += len(value) + 16; r.size > maxState {
		return
	}
	switch kind {
	case "options":
		*r = stateReader{size: r.size}
		letters, names, _ := strings.Cut(value, " ")
		for _, letter := range "aCEefTuvx" {
			if strings.ContainsRune(letters, letter) {
				r.options += " -" + string(letter)
			}
		}
		if strings.Contains(names, "pipefail") {
			r.options += " -o pipefail"
		}
	case "dir":
		r.dir = append(r.dir, value)
	case "state":
		r.text.WriteString(value)
	case "line":
		r.posix = true
		r.text.WriteString(value + "\n")
	case "saved":
		if !r.posix && value != strconv.Itoa(r.text.Len()) {
			return
		}
		r.state = &State{Dir: strings.Join(r.dir, "\n"), text: r.text.String(), posix: r.posix}
		if !r.posix {
			r.state.text = "eval " + r.state.text // bash sends it as one quoted word.
		}
		if r.options != "" {
			r.state.options = "set" + r.options + "; "
		}
	}
}
