package shell

import (
	"fmt"
	"regexp"
	"strings"
)

const (
	programName = `([a-z][\w.-]*)`
	// plainWord may expand, but cannot assign or run anything.
	plainWord = `(?:[\w./=:,@%+*?~-]|\$\w|'[^']*'|"(?:[^"$\x60\\]|\$\w)*")+`
	// maxPlain bounds the scripts that are worth a test of each of their commands.
	maxPlain = 1000
)

var (
	loneCommand  = regexp.MustCompile(`^` + programName + `(?: +[\w./=:,@%+-]+)*$`)
	plainCommand = regexp.MustCompile(`^[ \n]*` + programName + `(?: +(?:[12]?(?:<|>[>&]?) ?)?` + plainWord + `)* *(?:&&|\|\|?|;|\n|$)`)
)

// loneProgram returns a test that holds if the script only starts one program, or "" if it cannot.
func loneProgram(script string) string {
	if name := loneCommand.FindStringSubmatch(script); name != nil && !harmlessBuiltin(name[1]) {
		return changesNothing(name[1])
	}
	return ""
}

// changesNothing returns a test that holds if the script cannot change the state of
// its shell, or "" if it may. That is so of programs, joined by pipes and lists.
func changesNothing(script string) string {
	if len(script) > maxPlain {
		return ""
	}
	var tests []string
	for script != "" {
		match := plainCommand.FindStringSubmatch(script)
		if match == nil || match[1] == "time" {
			return ""
		}
		// Only programs are hashed, and only bash passes either test.
		test := "command hash %s && command hash -t %[1]s >&2"
		if harmlessBuiltin(match[1]) {
			test = "command declare -p BASH >&2 && ! command declare -F %s >&2"
		}
		tests = append(tests, fmt.Sprintf(test+" && ! command alias %[1]s >&2", match[1]))
		script = script[len(match[0]):]
	}
	return strings.Join(tests, " && ")
}

func harmlessBuiltin(name string) bool {
	return name == "echo" || name == "pwd" || name == "true" || name == "false"
}
