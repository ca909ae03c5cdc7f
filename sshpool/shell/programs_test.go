package shell

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestScriptsThatSeemToChangeNothingDoNot(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	names := strings.Fields("echo pwd true false uname basename dirname cd umask f export eval time v=1")
	words := []string{"/", "027", "v=1", "$v", `"$v"`, "${v:=1}", `"${v:=1}"`, "$((v=1))", "$[v=1]", "'", `"`, `\`, "'; cd /;'", "#", "2>&1", ">out", "{v}>out", "<<E", "()"}
	joints := []string{";", " && ", " || ", "|", "\n", "&"}
	const prelude = "shopt -s expand_aliases lastpipe; f() { v=1; }; alias dirname='cd /'; false() { v=2; }; v=\n" +
		"state() { echo \"$PWD $v $! $-\"; umask; declare -p v; declare -F; }; before=$(state)\n"
	var all strings.Builder
	for found := 0; found < 300; {
		var text strings.Builder
		for range 1 + random.IntN(3) {
			text.WriteString(names[random.IntN(len(names))])
			for range random.IntN(3) {
				text.WriteString(" " + words[random.IntN(len(words))])
			}
			text.WriteString(joints[random.IntN(len(joints))])
		}
		script := text.String()
		if test := changesNothing(script); test != "" {
			found++
			all.WriteString(test + " && { eval " + Quote(script) + " >/dev/null; [ \"$(state)\" = \"$before\" ] && echo same || " +
				"{ echo " + Quote(script) + "; exit; }; }\n")
		}
	}
	bash := exec.CommandContext(t.Context(), "bash")
	bash.Dir, bash.Env, bash.Stdin = t.TempDir(), []string{"PATH=" + os.Getenv("PATH")}, strings.NewReader(prelude+all.String())
	out, _ := bash.Output()
	if changed := strings.ReplaceAll(string(out), "same\n", ""); changed != "" || strings.Count(string(out), "same\n") < 30 {
		t.Errorf("%d scripts passed the test, and this one changed the state: %q", strings.Count(string(out), "same\n"), changed)
	}
}
