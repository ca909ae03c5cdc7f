package sshpool

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/output"
)

// checkScript never has sudo ask for a password.
const checkScript = `
name=$(. /etc/os-release 2>/dev/null && echo "$PRETTY_NAME, ")
echo "os: $name$(uname -srm)"
runner=${BASH_VERSION:+bash $BASH_VERSION}
echo "shell: $SHELL at login; commands run in ${runner:-POSIX sh}"
if [ -z "$try_sudo" ]; then echo "sudo: not tried"
elif [ "$(id -u)" = 0 ]; then echo "sudo: not needed (root)"
elif ! command -v sudo >/dev/null; then echo "sudo: not installed"
elif said=$(LC_ALL=C sudo -n -l /bin/sh 2>&1) && sudo -n true 2>/dev/null; then echo "sudo: yes, without a password"
else case $said in
	*tty*) echo "sudo: only on a terminal" ;;
	*password* | *authentication* | /bin/sh) echo "sudo: asks for a password, which the person is asked for" ;;
	*) echo "sudo: not allowed" ;;
esac; fi
`

// Check connects, and describes the host and the link, a fact a line.
func (r *Remote) Check(ctx context.Context, trySudo bool) (string, error) {
	script := checkScript
	if trySudo {
		script = "try_sudo=1" + script
	}
	result, err := r.Run(ctx, Script{Text: script, Repeatable: true})
	var report strings.Builder
	switch {
	case errors.Is(err, ErrNoShell):
		fmt.Fprintf(&report, "shell: none, so commands are sent as they are: %v\n", err)
	case err != nil:
		return "", err
	}
	for line := range strings.Lines(string(result.Stdout)) {
		report.WriteString(output.CleanLine([]byte(line)) + "\n")
	}
	conn, err := r.link.Conn(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Expect(link.Prompt)()
	roundTrip, err := conn.RoundTrip()
	if err != nil {
		return "", err
	}
	if version := conn.ServerVersion(); len(version) > 0 {
		fmt.Fprintf(&report, "server: %s\n", output.CleanLine(version))
	}
	fmt.Fprintf(&report, "connection: %s\nround trip: %s\n", conn.Route, roundTrip.Round(10*time.Microsecond))
	return report.String(), nil
}
