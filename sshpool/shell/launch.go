package shell

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool/link"
)

const (
	helloOut, helloErr = "\x1eout", "\x1eerr"
	hello              = `printf "\036err" >&2; printf "\036out"; `
	// ranEarly comes before the hello of a shell that has its script already.
	ranEarly = "sshmcp-early"
	// bootLine is all that the account's login shell has to parse.
	bootLine = `exec sh -c '` + hello + awaitSetup + `' sshmcp`
)

// Launch starts script in a POSIX shell. It waits for nothing, and Greet reads the answer.
func Launch(ch *link.Channel, script string) error { return launch(ch, bootLine, setup(script)) }

func launch(ch *link.Channel, boot, input string) error {
	if err := ch.Start("exec", boot, false); err != nil {
		return err
	}
	// The first lines are for a start-up file that reads, or that has started
	// another shell. Ours skips them. Greet sees a failure as the channel's end.
	_, _ = io.WriteString(ch, "\n\n\n"+bootLine+"\n"+input)
	return nil
}

// earlyBootLine has script run at once, and the copy in its input skipped. That is
// for OpenSSH, which takes no input until a round trip later, and takes long lines.
// The script travels in words that are short enough for an old csh, and moves to
// the environment, where ps does not show it.
func earlyBootLine(conn *link.Conn, script string) string {
	if !bytes.Contains(conn.ServerVersion(), []byte("OpenSSH")) {
		return bootLine
	}
	return bootLineWith("_sm_skip=" + Quote(awaitSetup) + "\n" + script)
}

func bootLineWith(script string) string {
	var line strings.Builder
	line.WriteString(`exec sh -c 'printf ` + ranEarly + `; ` + hello + `IFS=; _sm_l=$(printf %b "$*"); export _sm_l; exec sh -c "$0" sshmcp' 'eval "unset _sm_l; $_sm_l"'`)
	for part := range slices.Chunk([]byte(script), 700) {
		line.WriteString(" '" + oneWord(string(part)) + "'")
	}
	return line.String()
}

// probe starts script on a host that may have no shell, and waits for the hello.
// A command must wait for that too, since something else could obey its lines.
// The set-up does nothing in another language, but only Unix's usual servers get it early.
func probe(ch *link.Channel, boot, script string) (stdout, stderr io.Reader, err error) {
	if !unixServer.Match(ch.Conn.ServerVersion()) {
		return greetFirst(ch, script, false)
	}
	if boot == bootLine {
		if err := Launch(ch, script); err != nil {
			return nil, nil, err
		}
		return Greet(ch, false)
	}
	// The hello comes as the server begins to take input, and tells whether a copy is needed.
	if err := launch(ch, boot, ""); err != nil {
		return nil, nil, err
	}
	out, errOut, err := greet(ch, false)
	if bytes.HasSuffix(out.noise, []byte(ranEarly)) {
		script = ""
	}
	if err == nil {
		_, _ = io.WriteString(ch, setup(script)) // The reader sees the channel's end.
	}
	return out.rest, errOut.rest, err
}

// greetFirst sends nothing until a shell has answered, and has silenced any terminal.
func greetFirst(ch *link.Channel, script string, terminal bool) (stdout, stderr io.Reader, err error) {
	var boot, input string
	if terminal {
		// From a terminal, the read of bash would take more than its line.
		input = strings.TrimSuffix(setupLine(script), "\n")
		boot = `exec sh -c '_sm_modes=$(stty -g); stty raw -echo; printf "\036out"; ` + evalInput(len(input)) + `' sshmcp`
	} else {
		boot, input = bootLine, setup(script)
	}
	if err := ch.Start("exec", boot, !terminal); errors.Is(err, link.ErrRefused) {
		return nil, nil, &SilenceError{Harmless: true}
	} else if err != nil {
		return nil, nil, err
	}
	if stdout, stderr, err = Greet(ch, terminal); err == nil {
		_, _ = io.WriteString(ch, input) // The reader sees the channel's end.
	}
	return stdout, stderr, err
}
