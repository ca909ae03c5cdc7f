// Package shell speaks to the POSIX shell on a host. The scripts under host/
// are its other half: they are sent over the channel, and nothing is installed.
//
// A Resident logs in once and then runs one Request after another, each in a
// round trip. Both sides put marks into the two output streams, which Frames
// takes out again: the resident's own, and inside those, each command's.
package shell

import (
	"crypto/rand"
	"embed"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"
)

//go:embed host/*.sh
var hostFiles embed.FS

// script joins host files, without comment lines and indentation.
func script(names ...string) func() string {
	return sync.OnceValue(func() string {
		var text strings.Builder
		for _, name := range names {
			source, err := hostFiles.ReadFile("host/" + name + ".sh")
			if err != nil {
				panic(err)
			}
			for line := range strings.Lines(string(source)) {
				if line = strings.TrimLeft(line, "\t"); line != "\n" && line[0] != '#' {
					text.WriteString(line)
				}
			}
		}
		return text.String()
	})
}

var (
	residentScript = script("common", "login", "start", "task", "record", "lanes", "loop", "resident")
	terminalScript = script("common", "login", "start")
	runnerScript   = script("runner")
	keepScript     = script("keep")
	sudoScript     = script("sudo")
	passwordScript = script("password")
	sessionScript  = script("session")
	followScript   = script("common", "tagged", "task", "follow")
	cancelScript   = script("common", "tagged", "cancel")
)

// Quote makes text one literal word for a POSIX shell.
func Quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// call is a line that runs a host function with literal arguments.
func call(function string, arguments ...any) string {
	for _, argument := range arguments {
		function += " " + Quote(fmt.Sprint(argument))
	}
	return function + "\n"
}

// escape prepares bytes for printf %b. A shell variable cannot hold a NUL, and
// shells use some other bytes as marks of their own.
var escape = strings.NewReplacer(`\`, `\\`, "'", `\0047`, "\x00", `\0000`, "\x01", `\0001`, "\x7f", `\0177`).Replace

// printable returns a format and an argument with which printf prints data, even once the
// argument has a line end. bash writes each line of a %b on its own, so that is the last resort.
func printable(data string) (format, argument string) {
	if strings.ContainsAny(data, "\x00\x01\x7f") {
		return "%b", escape(data) + `\c`
	}
	return fmt.Sprintf("%%.%ds", len(data)), data
}

// oneWord prepares a script for printf %b, such that fish and tcsh also pass it on in single quotes.
var oneWord = strings.NewReplacer(`\`, `\0134`, "'", `\0047`, "!", `\0041`, "\n", `\n`).Replace

// setupPrefix starts the one line of input that awaitSetup evaluates.
const setupPrefix = ": sshmcp;"

// awaitSetup skips lines until one from setupLine. It has no single quote,
// newline or "!", so that in single quotes fish and tcsh pass it on unharmed.
const awaitSetup = `while IFS= read -r _sm_l; do case $_sm_l in "` + setupPrefix + `"*) eval "$_sm_l"; break;; esac; done`

// setupLine puts a script on one line. A shell that has it already sets _sm_skip.
func setupLine(text string) string {
	return setupPrefix + ` [ -n "${_sm_skip-}" ] || eval "$(printf %b '` + oneWord(text) + `')"` + "\n"
}

// setup is setupLine for a long script. A shell reads a line one byte at a time,
// so a short one has dd read the rest, and not a byte more.
func setup(text string) string {
	line := strings.TrimSuffix(setupLine(text), "\n")
	// Some shells would count characters, not bytes.
	if len(line) < 2000 || utf8.RuneCountInString(line) != len(line) {
		return line + "\n"
	}
	return setupPrefix + " " + evalInput(len(line)) + "\n" + line
}

// evalInput evaluates the next size bytes of input, which are one line with no end. It quotes as awaitSetup does.
func evalInput(size int) string {
	return fmt.Sprintf(`_sm_l=; while [ ${#_sm_l} -lt %d ]; do _sm_p=$(dd bs=$((%[1]d - ${#_sm_l})) count=1 2>/dev/null); `+
		`[ -n "$_sm_p" ] || exit; _sm_l=$_sm_l$_sm_p; done; eval "$_sm_l"`, size)
}

// rootSetup is setup for a script in ASCII, and starts no process, as it delays each command under sudo.
func rootSetup(text string) string {
	line := "eval " + strings.ReplaceAll(Quote(text), "\n", `'"${IFS#??}"'`) + "\n"
	return fmt.Sprintf(`%s read -r -N %d _sm_l 2>/dev/null || read -r _sm_l; eval "$_sm_l"`+"\n%s", setupPrefix, len(line), line)
}

// NewName returns a random word of lower-case letters and digits.
func NewName() string { return strings.ToLower(rand.Text()[:12]) }
