package shell

import (
	"io"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool/link"
)

// Terminal is what a command on a terminal reports about itself.
type Terminal struct {
	// Ready is called when the terminal is the command's, so that keys may be typed.
	Ready   func(Process)
	Refused func(why string)
	Text    func(data []byte)
}

// Start runs request on the terminal that ch has, and returns a function that
// reads its output to the end.
func (t Terminal) Start(ch *link.Channel, request Request) (read func(), err error) {
	nonce, process := NewName(), Process{Tag: NewName() + ".1."}
	text := terminalScript() + "nonce=" + nonce + " _sm_runner=" + Quote(runnerScript()) + "\n" + call("terminal", process.Tag)
	stdout, _, err := greetFirst(ch, text, true)
	if err != nil {
		return nil, err
	}
	frames := NewFrames(nonce, t.Text, func(message string) {
		switch kind, value, _ := strings.Cut(strings.TrimRight(message, "\r"), " "); kind {
		case "started":
			process.PID, process.Born, _ = strings.Cut(value, " ")
		case "ready":
			t.Ready(process)
		case "refused":
			t.Refused(value)
		}
	})
	go func() { _, _ = io.WriteString(ch, request.forTerminal(nonce)) }() // The reader sees a failure.
	return func() {
		_, _ = io.Copy(frames, stdout)
		frames.Flush()
	}, nil
}
