package shell

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/output"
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
	NoKeyboard bool // it is on a terminal only for the sake of sudo
}

// Sudo says how to become root.
type Sudo struct {
	Password string // empty if sudo does not ask
	Turn     string // names a password that has worked, so that calls can take turns to try it
}

// Why a runner did not run its script.
const (
	RefusedDir        = "dir"
	RefusedSessionDir = "session-dir"
	RefusedState      = "state"
	RefusedSudo       = "sudo"
	RefusedNoSudo     = "no-sudo"
)

// encodeParts is what a runner reads: the size of some code, and that code, which
// begins by reading the parts that are data. Each gets a line end.
func encodeParts(code, state, script, input string) string {
	var reads, data strings.Builder
	for _, part := range [][2]string{{"_sm_state", state}, {"_sm_script", script}, {"_sm_input", input}} {
		if name, text := part[0], part[1]; text != "" {
			fmt.Fprintf(&reads, "_sm_read %s %s\n", name, size(text))
			data.WriteString(text)
			data.WriteByte('\n')
		}
	}
	code = reads.String() + code
	return size(code) + "\n" + code + "\n" + data.String()
}

// size counts the bytes and the lines of a part.
func size(part string) string { return fmt.Sprint(len(part)+1, strings.Count(part, "\n")+1) }

// forResident encodes the request for a resident's runner. The supervisor
// learns of it before anything runs, so its note is a proof either way.
func (r Request) forResident(nonce string, checkLogin bool) string {
	facts := []byte("-")
	if !r.Started.IsZero() {
		// Marshalling strings, numbers and a time cannot fail.
		facts, _ = json.Marshal(Facts{
			// The facts must fit into one atomic write.
			Format: Format, Name: r.Name, Command: output.Shorten(r.Script, 400), Started: r.Started.Truncate(time.Second), Sudo: r.Sudo != nil, Nonce: nonce,
		})
	}
	opening := `printf 'start %s %s\n' "$$ ${_sm_born:--}" ` + Quote(r.Name+" "+string(facts)) + " >&7 || exit\n"
	switch {
	case r.Save: // Its shortcut may have more to tell.
		opening += "printf $$ >&9\nexec </dev/null\n"
	case r.Sudo != nil:
		opening += "printf \"$$ sudo\" >&9\nexec </dev/null 9>&-\n"
	default:
		opening += "printf $$ >&9\nexec </dev/null 9>&-\n"
	}
	if checkLogin {
		opening = `eval "test $_sm_watched" || { echo stale >&7; exit; }` + "\n" + opening
	}
	return r.encode(nonce, opening, "")
}

func (r Request) forTerminal(nonce string) string {
	input := "/dev/tty"
	if r.NoKeyboard {
		input = "/dev/null"
	}
	return r.encode(nonce, "stty \"$_sm_modes\"\n"+printMark(nonce, "ready")+"\n", "exec <"+input+"\n")
}

func printMark(nonce, message string) string { return `printf '\036%s\n' ` + Quote(nonce+message) }

func (r Request) encode(nonce, opening, rootOpening string) string {
	keep := ""
	if r.Background {
		keep = keepScript()
	}
	if r.Sudo == nil {
		return r.body(nonce, opening+"eval \"$_sm_functions\"\n", keep)
	}
	// The password meets neither the login's functions nor the session's state.
	if r.Started.IsZero() {
		rootOpening += "HOME=$_sm_home\n"
	}
	root := rootSetup("exec 6>&2 2>/dev/null\n"+runnerScript()) + r.body(nonce, rootOpening, "")
	code := opening + keep + "_sm_nonce=" + nonce + "\n" + sudoScript()
	if r.Sudo.Password != "" {
		code += "_sm_name=" + r.Sudo.Turn + "\n" + passwordScript()
	}
	code += call("_sm_as_root", awaitSetup+`; eval "$_sm_request"; eval "$_sm_go"`)
	return encodeParts(code, "", strings.TrimSuffix(root, "\n"), r.Sudo.Password)
}

// clearRunner takes our descriptors and names out of the command's way.
const clearRunner = `exec 2>&6 6>&- 7>&- 8<&-
unset _sm_runner _sm_exports _sm_functions _sm_watched _sm_modes _sm_request _sm_size _sm_lines _sm_born _sm_home _sm_state
unset -f _sm_read
`

// body prepares the runner and sets _sm_go, which is one line so that the
// script's own line numbers are right.
func (r Request) body(nonce, code, keep string) string {
	enter := changeDir(r.Dir, nonce, RefusedDir) + keep
	if lone := loneProgram(r.Script); lone != "" && r.Stdin == "" && r.State == nil && !r.Save {
		// As with "bash -c", a lone program replaces the shell.
		code += enter + "_sm_go=" + Quote(r.Script) + "\n" + lone + " && _sm_go=\"exec $_sm_go\"\n"
		return encodeParts(code+clearRunner, "", "", "")
	}
	run, state := `eval "$_sm_script"`, ""
	if r.Save {
		code += "_sm_nonce=" + nonce + "\n" + sessionScript()
	}
	if r.State != nil {
		code += changeDir(r.State.Dir, nonce, RefusedSessionDir) + r.restore(nonce)
		run, state = `eval "`+r.State.options+`$_sm_script"`, r.State.text
	}
	if r.State == nil && !r.Save && strings.Contains(r.Script, "BASH_SOURCE") {
		// Only a script that bash reads as a file has it, and one that compares it with $0 would do nothing.
		run = `[ -z "${BASH-}" ] || eval 'exec "$BASH" --norc <(printf %s "$_sm_script")'; ` + run
	}
	last := clearRunner
	if r.Save {
		last = r.shortcut(run) + clearRunner + "_sm_open_report\n"
		run = `command trap "$_sm_hook" EXIT; { ` + run +
			`; { _sm_status=$?; _sm_save; set +vx; } 2>/dev/null; exit "$_sm_status"; } 9>&"$_sm_hide"`
	}
	input := ""
	if r.Stdin != "" {
		var format string
		format, input = printable(r.Stdin)
		const lastpipe = `[ -z "${BASH_VERSION-}" ] || shopt -%s lastpipe 2>/dev/null; `
		run = fmt.Sprintf(lastpipe+`command printf %s "$_sm_input" 2>/dev/null 9>&- | { `+lastpipe+`%s; exit; }`, "s", format, "u", run)
	}
	return encodeParts(code+enter+"_sm_go="+Quote(run)+"\n"+last, state, r.Script, input)
}

// restore takes up the session's state, and says so if that ends the shell.
func (r Request) restore(nonce string) string {
	code := "command trap " + Quote(printMark(nonce, "refused "+RefusedState)) + " EXIT\n" + r.State.restore() + "command trap - EXIT\n"
	if r.Sudo == nil {
		return code
	}
	// Root stays who it is, and finds its own programs after the session's.
	return `set -- "$HOME" "$USER" "$LOGNAME" "$PATH"` + "\n" + code + `command export HOME="$1" USER="$2" LOGNAME="$3" PATH="$PATH:$4"; set --` + "\n"
}

// shortcut has a script that cannot change the session's state run without a report.
// The exit mark then says so. An earlier mark would shift the offsets of a task's output.
func (r Request) shortcut(run string) string {
	// Expanding a name reference, or the prompt of a trace, can assign.
	if r.State == nil || r.Stdin != "" || strings.ContainsAny(r.State.options, "vx") || strings.Contains(r.State.text, "declare -n") {
		return ""
	}
	test := changesNothing(r.Script)
	if test == "" {
		return ""
	}
	if loneProgram(r.Script) != "" {
		run = "command exec " + r.Script
	}
	// The script may install or remove a program that the test has looked up.
	return test + " && command printf ' unchanged' >&9 && _sm_go=" + Quote("command exec 9>&-; "+run) + "\ncommand hash -r\n"
}

// changeDir takes a path literally, but for a leading "~".
func changeDir(dir, nonce, refusal string) string {
	word := Quote(dir)
	switch {
	case dir == "":
		return ""
	case dir == "~" || strings.HasPrefix(dir, "~/"):
		word = `"$_sm_home"` + Quote(dir[1:])
	case !strings.HasPrefix(dir, "/"):
		word = "./" + word // Or CDPATH and "-" would have a say.
	}
	return "command cd " + word + " || { " + printMark(nonce, "refused "+refusal) + "; exit 1; }\n"
}
