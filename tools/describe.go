package tools

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/output"
)

var sudoAsks = regexp.MustCompile(`sudo: a (terminal|password) is required|\[sudo\] password for \S+ *$`)

// describe is the reply for a job: its status line, then its output. The status
// is read before the text, so a reply that says "exit" has all the output.
func describe(job *sshpool.Job, status sshpool.Status, text sshpool.Text, named bool, notes []string) (reply, error) {
	if status.State == sshpool.Failed {
		if shown := body(text); shown != "" && !job.Kind.Runs() {
			return reply{}, fmt.Errorf("%w\n%s", status.Err, shown)
		}
		return reply{}, status.Err
	}
	head := headline(job, status, named)
	if text.Screen {
		notes = append(notes, "this is its screen; ssh_poll_task with from_byte rereads all its output")
	}
	if sudoAsks.MatchString(text.Streams[0] + text.Streams[1]) {
		notes = append(notes, "sudo wants a password: set sudo on the call, in place of writing it in the command, and sshmcp asks the person")
	}
	notes = slices.Concat(notes, job.Notes(), advice(job, status))
	return reply{
		text: statusLine(head, notes) + "\n" + body(text), outcome: head, isError: len(status.Survivors) > 0,
		pending: status.State == sshpool.Queued || status.State == sshpool.Lost || !status.Final() && !job.Kind.Runs(),
	}, nil
}

func statusLine(head string, notes []string) string {
	if len(notes) == 0 {
		return head
	}
	return head + " (" + flatten(strings.Join(notes, "; ")) + ")"
}

func headline(job *sshpool.Job, status sshpool.Status, named bool) string {
	if named || showsID(status) {
		return label(status) + " task=" + job.ID
	}
	return label(status)
}

// showsID reports whether a reply must name the task, which must then be kept.
func showsID(status sshpool.Status) bool { return !status.Final() || status.State == sshpool.Lost }

// label is a status in a few words.
func label(status sshpool.Status) string {
	if skipped(status) {
		return "skipped"
	}
	return status.String()
}

// skipped reports whether stop_on_error kept a host's command from starting.
func skipped(status sshpool.Status) bool { return errors.Is(status.Err, sshpool.ErrSkipped) }

func body(text sshpool.Text) string {
	if text.Streams[1] == "" {
		return text.Streams[0]
	}
	return output.Line(text.Streams[0]) + "[stderr]\n" + text.Streams[1]
}

// advice says what a status means for the agent's next step.
func advice(job *sshpool.Job, status sshpool.Status) (notes []string) {
	if status.Err != nil {
		notes = append(notes, status.Err.Error())
	}
	switch {
	case len(status.Survivors) > 0:
		notes = append(notes, sshpool.Survived(status.Survivors))
	case status.ByPerson:
		notes = append(notes, "the person stopped it; ask them before you run it again")
	case status.Final():
	case status.Ending != "":
		notes = append(notes, "it has ended ("+status.Ending+"), and the last of its output is still to come; poll it again")
	case status.State == sshpool.Queued && job.Session != "":
		notes = append(notes, "it has not started, and will after any earlier commands of its session; poll it with ssh_poll_task, do not run it again")
	case status.State == sshpool.Queued:
		notes = append(notes, "it has not started, and will; poll it with ssh_poll_task, do not run it again")
	case status.State == sshpool.Lost:
		notes = append(notes, "it may still be running; ssh_poll_task reconnects; do not run it again")
	case job.Kind == sshpool.Terminal:
		notes = append(notes, "type with ssh_send_input, or wait with ssh_poll_task")
	default:
		state := age(status.Started) + " so far"
		if status.Total > 0 {
			state = transferred(status) + " so far"
		}
		notes = append(notes, state+"; poll it with ssh_poll_task, do not run it again")
	}
	return notes
}

func age(since time.Time) string { return time.Since(since).Round(time.Second).String() }
