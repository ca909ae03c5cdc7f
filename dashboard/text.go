package dashboard

import (
	"fmt"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool"
)

// A title is shown at length where its job starts, and in brief elsewhere.
const (
	longText  = 4000
	briefText = 160
)

// line bounds a title or a status. It says how much it cut, since the rest of a
// script can do anything.
func line(text string) []byte {
	if text = strings.TrimSpace(text); len(text) > longText {
		return fmt.Appendf(nil, "%s … (%d more bytes)\n", strings.ToValidUTF8(text[:longText], ""), len(text)-longText)
	}
	return []byte(text + "\n")
}

// brief fits a title on one line, in memory of its own: the script may be large.
func brief(title string) string {
	start := strings.Join(strings.Fields(strings.ToValidUTF8(title[:min(len(title), briefText)], "")), " ")
	if len(title) > briefText {
		return start + " …"
	}
	return strings.Clone(start)
}

func outcome(status sshpool.Status) string {
	switch {
	case len(status.Survivors) > 0:
		return "not stopped: " + sshpool.Survived(status.Survivors)
	case status.ByPerson:
		return status.String() + " from the dashboard"
	case status.Err != nil:
		return status.String() + ": " + status.Err.Error()
	}
	return status.String()
}
