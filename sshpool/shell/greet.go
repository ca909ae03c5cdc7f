package shell

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
)

const (
	helloOut, helloErr = "\x1eout", "\x1eerr"
	// bootLine is all that the account's login shell has to parse.
	bootLine         = `exec sh -c 'printf "\036err" >&2; printf "\036out"; ` + awaitSetup + `' sshmcp`
	terminalBootLine = `exec sh -c '_sm_modes=$(stty -g); stty raw -echo; printf "\036out"; ` + awaitSetup + `' sshmcp`

	helloLimit = 20 * time.Second
	maxNoise   = 1 << 20
)

var (
	foreignServer = regexp.MustCompile(`(?i)windows|cisco|rosssh|huawei|comware|mocana|romsshell`)
	unixServer    = regexp.MustCompile(`(?i)openssh|dropbear|^$`) // A ControlMaster does not tell the version.
	// These are how an interpreter that is no POSIX shell answers the boot line.
	quotesBoot = regexp.MustCompile(`\bexec\b|not recognized as`)
	complaint  = regexp.MustCompile(`(?i)not recognized|unrecognized|invalid|unknown (command|action)|bad command|syntax error|not found`)
)

// Foreign reports whether a server's version shows that it has no POSIX shell.
func Foreign(conn *link.Conn) bool { return foreignServer.Match(conn.ServerVersion()) }

// SilenceError says that no shell answered on a channel, and what came instead.
type SilenceError struct {
	Stdout, Stderr []byte
	Exit           link.Exit
	// Harmless is true if the boot line was refused or not understood. Otherwise
	// it has set something off, such as a forced command.
	Harmless bool
}

func (e *SilenceError) Error() string {
	said := strings.TrimSpace(string(e.Stdout) + string(e.Stderr))
	if said == "" {
		return "no POSIX shell answered"
	}
	return "no POSIX shell answered; the host said: " + said[max(0, len(said)-500):]
}

// Launch starts script in a POSIX shell. It waits for nothing, and Greet reads the answer.
func Launch(ch *link.Channel, script string) error {
	if err := ch.Start("exec", bootLine, false); err != nil {
		return err
	}
	// The first lines are for a start-up file that reads, or that has started
	// another shell. Ours skips them. Greet sees a failure as the channel's end.
	_, _ = io.WriteString(ch, "\n\n\n"+bootLine+"\n"+setup(script))
	return nil
}

// Probe starts script on a host that may have no shell, and waits for the hello.
// A command must wait for that too, since something else could obey its lines.
// The set-up does nothing in another language, but only Unix's usual servers get it early.
func Probe(ch *link.Channel, script string) (stdout, stderr io.Reader, err error) {
	if !unixServer.Match(ch.Conn.ServerVersion()) {
		return greetFirst(ch, script, false)
	}
	if err := Launch(ch, script); err != nil {
		return nil, nil, err
	}
	return Greet(ch, false)
}

// greetFirst sends nothing until a shell has answered, and has silenced any terminal.
func greetFirst(ch *link.Channel, script string, terminal bool) (stdout, stderr io.Reader, err error) {
	boot := bootLine
	if terminal {
		boot = terminalBootLine
	}
	if err := ch.Start("exec", boot, !terminal); errors.Is(err, link.ErrRefused) {
		return nil, nil, &SilenceError{Harmless: true}
	} else if err != nil {
		return nil, nil, err
	}
	if stdout, stderr, err = Greet(ch, terminal); err == nil {
		_, _ = io.WriteString(ch, setup(script)) // The reader sees the channel's end.
	}
	return stdout, stderr, err
}

type greeting struct {
	noise []byte
	rest  io.Reader // nil if the stream ended without a hello
}

// Greet waits for the shell's hello, and returns its streams from there on.
// What start-up files printed is dropped. If it fails, it closes the channel.
func Greet(ch *link.Channel, terminal bool) (stdout, stderr io.Reader, err error) {
	defer ch.Conn.Expect(link.Prompt)()
	outs, errs := make(chan greeting, 1), make(chan greeting, 1)
	go func() { outs <- awaitHello(ch, helloOut) }()
	if terminal {
		errs <- greeting{rest: ch.Stderr()}
	} else {
		go func() { errs <- awaitHello(ch.Stderr(), helloErr) }()
	}
	var out, errOut greeting
	limit := time.After(helloLimit)
	for outs != nil || errs != nil {
		select {
		case out = <-outs:
			if outs = nil; out.rest != nil && bytes.Contains(out.noise, []byte(helloErr)) {
				// Something joins the streams, and the protocol needs both.
				ch.Close()
				return nil, nil, &SilenceError{Harmless: true}
			}
		case errOut = <-errs:
			errs = nil
		case <-limit:
			ch.Close()
			return nil, nil, &SilenceError{Harmless: out.rest != nil}
		}
	}
	if out.rest != nil && errOut.rest != nil {
		return out.rest, errOut.rest, nil
	}
	defer ch.Close()
	select {
	case <-ch.Exited():
	case <-limit:
		return nil, nil, &SilenceError{Stdout: out.noise, Stderr: errOut.noise}
	}
	if ch.Broke() {
		return nil, nil, link.ErrLost
	}
	silence := &SilenceError{Stdout: out.noise, Stderr: errOut.noise, Exit: ch.Exit()}
	said := slices.Concat(out.noise, errOut.noise)
	if unixServer.Match(ch.Conn.ServerVersion()) {
		// A forced command can fail in any words, but would hardly quote ours.
		silence.Harmless = silence.Exit.Code != 0 && quotesBoot.Match(said)
	} else {
		silence.Harmless = quotesBoot.Match(said) || complaint.Match(said)
	}
	return nil, nil, silence
}

func awaitHello(stream io.Reader, hello string) greeting {
	var seen []byte
	buffer := make([]byte, 4096)
	for {
		n, err := stream.Read(buffer)
		from := max(0, len(seen)-len(hello))
		seen = append(seen, buffer[:n]...)
		if at := bytes.Index(seen[from:], []byte(hello)); at >= 0 {
			return greeting{seen[:from+at], io.MultiReader(bytes.NewReader(seen[from+at+len(hello):]), stream)}
		}
		if err != nil {
			return greeting{noise: seen}
		}
		if len(seen) > 2*maxNoise {
			seen = bytes.Clone(seen[maxNoise:])
		}
	}
}
