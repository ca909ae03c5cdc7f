package shell

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
)

const (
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
	// Passing is true if this says nothing about the account: the program was killed,
	// or its channel closed without a word, as [link.Conn.DropsChannels] describes.
	Passing bool
}

func (e *SilenceError) Error() string {
	said := strings.TrimSpace(string(e.Stdout) + string(e.Stderr))
	if said == "" {
		return "no POSIX shell answered"
	}
	return "no POSIX shell answered; the host said: " + said[max(0, len(said)-500):]
}

type greeting struct {
	noise []byte
	rest  io.Reader // nil if the stream ended without a hello
}

// Greet waits for the shell's hello, and returns its streams from there on.
// What start-up files printed is dropped. If it fails, it closes the channel.
func Greet(ch *link.Channel, terminal bool) (stdout, stderr io.Reader, err error) {
	out, errOut, err := greet(ch, terminal)
	return out.rest, errOut.rest, err
}

func greet(ch *link.Channel, terminal bool) (out, errOut greeting, err error) {
	defer ch.Conn.Expect(link.Prompt)()
	outs, errs := make(chan greeting, 1), make(chan greeting, 1)
	go func() { outs <- awaitHello(ch, helloOut) }()
	if terminal {
		errs <- greeting{rest: ch.Stderr()}
	} else {
		go func() { errs <- awaitHello(ch.Stderr(), helloErr) }()
	}
	limit := time.After(helloLimit)
	for outs != nil || errs != nil {
		select {
		case out = <-outs:
			if outs = nil; out.rest != nil && bytes.Contains(out.noise, []byte(helloErr)) {
				// Something joins the streams, and the protocol needs both.
				ch.Close()
				return out, errOut, &SilenceError{Harmless: true}
			}
		case errOut = <-errs:
			errs = nil
		case <-limit:
			ch.Close()
			return out, errOut, &SilenceError{Harmless: out.rest != nil}
		}
	}
	if out.rest != nil && errOut.rest != nil {
		return out, errOut, nil
	}
	defer ch.Close()
	select {
	case <-ch.Exited():
	case <-limit:
		return out, errOut, &SilenceError{Stdout: out.noise, Stderr: errOut.noise}
	}
	if ch.Broke() {
		return out, errOut, link.ErrLost
	}
	silence := &SilenceError{Stdout: out.noise, Stderr: errOut.noise, Exit: ch.Exit()}
	said := slices.Concat(out.noise, errOut.noise)
	silence.Passing = len(said) == 0 && !silence.Exit.Known || silence.Exit.Signal == "KILL"
	if unixServer.Match(ch.Conn.ServerVersion()) {
		// A forced command can fail in any words, but would hardly quote ours.
		silence.Harmless = silence.Exit.Code != 0 && quotesBoot.Match(said)
	} else {
		silence.Harmless = quotesBoot.Match(said) || complaint.Match(said)
	}
	return out, errOut, silence
}

func awaitHello(stream io.Reader, word string) greeting {
	var seen []byte
	buffer := make([]byte, 4096)
	for {
		n, err := stream.Read(buffer)
		from := max(0, len(seen)-len(word))
		seen = append(seen, buffer[:n]...)
		if at := bytes.Index(seen[from:], []byte(word)); at >= 0 {
			return greeting{seen[:from+at], io.MultiReader(bytes.NewReader(seen[from+at+len(word):]), stream)}
		}
		if err != nil {
			return greeting{noise: seen}
		}
		if len(seen) > 2*maxNoise {
			seen = bytes.Clone(seen[maxNoise:])
		}
	}
}
