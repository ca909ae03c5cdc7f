package shell

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Request is one command for a runner.
type Request struct {
	Name   string // names the command on the host, and its directory if it becomes a task
	Script string
	Stdin  string
	Dir    string // where it runs; "~" is the account's home
	State  *State // the session's state to start from
	Save   bool   // report the state in which it ends
	Sudo   *Sudo

	// Started is set for the person's commands, which go on as tasks when their
	// channel ends. Other requests are our own, and leave only a note.
	Started time.Time
	// Unhurried puts off the start of the next runner until after the reply.
	Unhurried  bool
	Background bool // become a task before the script starts
}

// Sudo says how to become root.
type Sudo struct {
	Password string // empty if sudo does not ask
}

// Why a runner did not run its script.
const (
	RefusedDir        = "dir"
	RefusedSessionDir = "session-dir"
	RefusedSudo       = "sudo"
	RefusedNoSudo     = "no-sudo"
)

// fields is what _sm_receive reads. Each part that is not empty gets a line end.
func fields(parts ...string) string {
	var sizes, text strings.Builder
	for _, part := range parts {
		start := text.Len()
		if text.WriteString(part); part != "" {
			text.WriteByte('\n')
		}
		fmt.Fprintf(&sizes, "%d %d ", text.Len()-start, strings.Count(text.String()[start:], "\n"))
	}
	return sizes.String() + "\n" + text.String()
}

// forResident encodes the request for a resident's runner. The supervisor
// learns of it before anything runs, so its note is a proof either way.
func (r Request) forResident(nonce string, checkLogin bool) string {
	facts := []byte("-")
	if !r.Started.IsZero() {
		// Marshalling strings, numbers and a time cannot fail.
		facts, _ = json.Marshal(Facts{
			Format: Format, Name: r.Name, Command: shorten(r.Script), Started: r.Started.Truncate(time.Second), Sudo: r.Sudo != nil, Nonce: nonce,
		})
	}
	opening := `printf 'start %s\n' ` + Quote(r.Name+" "+string(facts)) + " >&7 || exit\nexec </dev/null\n"
	if checkLogin {
		opening = "_sm_fresh\n" + opening
	}
	return r.encode(nonce, opening, "")
}

func (r Request) forTerminal(nonce string) string {
	return r.encode(nonce, "stty \"$_sm_modes\"\n_sm_mark ready\n", "exec </dev/tty\n")
}

// shorten keeps the facts of a task within one atomic write.
func shorten(command string) string {
	const limit = 400
	if len(command) <= limit {
		return command
	}
	return strings.ToValidUTF8(command[:limit], "") + "…"
}

func (r Request) encode(nonce, opening, rootOpening string) string {
	opening = "_sm_nonce=" + nonce + "\n" + opening
	keep := ""
	if r.Background {
		keep = "_sm_keep\n"
	}
	if r.Sudo == nil {
		return r.body(opening+"eval \"$_sm_functions\"\n", keep)
	}
	// The password meets neither the login's functions nor the session's state.
	if r.Started.IsZero() {
		rootOpening += "HOME=$_sm_home\n"
	}
	root := setupLine("exec 6>&2 2>/dev/null\n"+runnerScript()+"_sm_receive") + r.body("_sm_nonce="+nonce+"\n"+rootOpening, "")
	return fields(opening+keep+call("_sm_as_root", awaitSetup+`; eval "$_sm_request"; eval "$_sm_go"`), "", strings.TrimSuffix(root, "\n"), r.Sudo.Password)
}

var simpleCommand = regexp.MustCompile(`^([a-z][\w.-]*)(?: +[\w./=:,@%+-]+)*$`)

// body prepares the runner and sets _sm_go, which is one line so that the
// script's own line numbers are right.
func (r Request) body(code, keep string) string {
	run, state := `eval "$_sm_script"`, ""
	if r.Save {
		code += sessionScript()
	}
	if r.State != nil {
		code += changeDir(r.State.Dir, RefusedSessionDir) + r.State.restore()
		run, state = `eval "`+r.State.options+`$_sm_script"`, r.State.text
	}
	switch name := simpleCommand.FindStringSubmatch(r.Script); {
	case r.State != nil || r.Save:
	case name != nil && name[1] != "time" && r.Stdin == "":
		// As with "bash -c", a lone program replaces the shell. Only programs are hashed.
		run = fmt.Sprintf("{ hash %[1]s && hash -t %[1]s; } >/dev/null 2>&1 && exec %s; %s", name[1], name[0], run)
	case strings.Contains(r.Script, "BASH_SOURCE"):
		// Only a script that bash reads as a file has it, and one that compares it with $0 would do nothing.
		run = `[ -z "${BASH-}" ] || eval 'exec "$BASH" --norc <(printf %s "$_sm_script")'; ` + run
	}
	code += changeDir(r.Dir, RefusedDir) + keep + "_sm_clear\n"
	if r.Save {
		code += "_sm_open_report\n"
		run = `command trap "$_sm_hook" EXIT; { ` + run +
			`; { _sm_status=$?; _sm_save; set +vx; } 2>/dev/null; exit "$_sm_status"; } 9>&"$_sm_hide"`
	}
	input := ""
	if r.Stdin != "" {
		input = escape(r.Stdin) + `\c` // which drops the line end
		const lastpipe = `[ -z "${BASH_VERSION-}" ] || shopt -%s lastpipe 2>/dev/null; `
		run = fmt.Sprintf(lastpipe+`command printf %%b "$_sm_input" 2>/dev/null 9>&- | { `+lastpipe+`%s; exit; }`, "s", "u", run)
	}
	return fields(code+"_sm_go="+Quote(run), state, r.Script, input)
}

// changeDir takes a path literally, but for a leading "~".
func changeDir(dir, refusal string) string {
	word := Quote(dir)
	switch {
	case dir == "":
		return ""
	case dir == "~" || strings.HasPrefix(dir, "~/"):
		word = `"$_sm_home"` + Quote(dir[1:])
	case !strings.HasPrefix(dir, "/"):
		word = "./" + word // Or CDPATH and "-" would have a say.
	}
	return "command cd " + word + " || _sm_refuse " + refusal + "\n"
}
