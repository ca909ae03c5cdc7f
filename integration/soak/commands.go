package main

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// maxInVain is how many whole waits no run of faults can explain.
const maxInVain = 3

// bySignal is how a command may end if one of its shell's processes is killed.
var bySignal = regexp.MustCompile(`^(exit 137|exit 141|killed SIGKILL|lost .*cannot be known)\b`)

// A worker runs one operation at a time, with a session and files of its own.
type worker struct {
	*soak
	name string
	site *site
	// The session is open in this process, and its variable has one of these values.
	sessionIn *testbed.Client
	values    []string
	// The worker's file on the host has one of these contents.
	contents []string
}

// A command is what was asked, and what sshmcp said of it.
type command struct {
	number     int
	mustHave   string // "ended", "nothing", or "" if the replies allow any
	lastStatus string
}

func newWorker(s *soak, index int) *worker {
	w := &worker{soak: s, name: fmt.Sprint("worker", index), site: s.sites[index%len(s.sites)]}
	w.contents = []string{content(0, 100)}
	w.site.Sh(fmt.Sprintf("printf %%s '%s' >%s", w.contents[0], w.name))
	return w
}

func (w *worker) operate(number int, random *rand.Rand) {
	host := testbed.Args{"host": w.site.link.Alias}
	switch draw := random.IntN(100); {
	case draw < 45:
		w.run(number, random.IntN(5), "", host)
	case draw < 50:
		w.run(number, 200, "sleep 0.2; ", host)
	case draw < 65:
		w.runInSession(number)
	case draw < 70:
		host["background"] = true
		w.run(number, 100, "sleep 0.2; ", host)
	case draw < 75:
		host["timeout_seconds"] = random.Float64() * 0.3
		w.run(number, 100, "sleep 0.2; ", host)
	default:
		w.useFile(number, random)
	}
}

func lines(number, from, to int) string {
	var text strings.Builder
	for line := from; line <= to; line++ {
		fmt.Fprintf(&text, "%d.%d\n", number, line)
	}
	return text.String()
}

// run runs a command that writes itself into the ledger, follows it to its end,
// and checks its status and its output. It reports whether a session is said to have its state.
func (w *worker) run(number, count int, middle string, args testbed.Args) (stderr string, stateKept bool) {
	record := &command{number: number}
	w.mu.Lock()
	w.commands = append(w.commands, record)
	w.mu.Unlock()
	args["command"] = fmt.Sprintf("echo started %[1]d >>/srv/ledger/all; seq -f %[1]d.%%g %[2]d; %[4]sseq -f %[1]d.%%g %[3]d %[5]d; echo ended %[1]d >>/srv/ledger/all; exit %[6]d",
		number, count/2, count/2+1, middle, count, number%5)
	struck, c := w.since(), w.current()
	reply, alive := w.call(c, "ssh_exec", args)
	if !alive {
		w.count("unanswered")
		return "", false
	}
	var stdout, said string
	for tries, inVain := 0, -1; ; tries++ {
		_, output, _ := strings.Cut(reply.Text, "\n")
		output, more, _ := strings.Cut(output, "[stderr]\n")
		stdout, stderr, said = stdout+output, stderr+more, said+reply.Status()+"\n"
		if going := reply.Is("running") || reply.Is("queued") || reply.Is("lost") && !strings.Contains(reply.Text, "cannot be known"); !going || tries == 12 {
			break
		}
		id := reply.TaskID()
		if reply.Is("running") {
			if inVain++; inVain == maxInVain {
				w.problem("command %d takes a moment, but is said to go on. %s\n%s", number, w.evidence(id, struck), said)
				return "", false
			}
		}
		for alive = false; !alive; {
			if len(w.found()) >= maxProblems {
				return "", false // This poll may be what ends each new process.
			}
			if w.current() != c {
				c, stdout, stderr = w.current(), "", "" // A new process shows it all again.
			}
			if reply, alive = w.call(c, "ssh_poll_task", testbed.Args{"task_id": id}); reply.IsError && tries < 12 && transient(reply.Text) {
				alive, tries = false, tries+1
				time.Sleep(300 * time.Millisecond) // Its server may be restarting.
			}
		}
	}
	record.lastStatus = said
	return stderr, w.judge(record, reply, stdout, lines(number, 1, count), struck) && !strings.Contains(said, "state from before")
}

// evidence is the faults that a task may have met, and what its host has of it.
func (w *worker) evidence(id string, struck func(...string) bool) string {
	_, name, _ := strings.Cut(id, ":")
	met := slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return !struck(kind) })
	return fmt.Sprintf("faults meanwhile: %s\non the host: %s", strings.Join(met, ", "),
		w.site.Sh("find .local /var/tmp -path '*"+name+"*' -printf '%f (%s), ' 2>/dev/null; true"))
}

func transient(text string) bool {
	return !strings.Contains(text, "no task") && !strings.Contains(text, "othing ran")
}

func (w *worker) judge(record *command, reply testbed.Reply, stdout, want string, struck func(...string) bool) (ended bool) {
	said := record.lastStatus
	for line := range strings.Lines(stdout) {
		// A gap can end inside a line.
		if !strings.Contains(want, line) && !strings.Contains(said, "gap") {
			w.problem("command %d shows output that is not its own: %q", record.number, line)
			break
		}
	}
	switch {
	case reply.Is(fmt.Sprint("exit ", record.number%5)):
		record.mustHave = "ended"
		if w.count("exit codes"); stdout != want && !strings.Contains(said, "gap") {
			w.problem("command %d lost or repeated output, with no gap marked:\n%s%s", record.number, said, stdout)
		} else if stdout != want {
			w.count("marked gaps")
		}
		return true
	case struck(shellKilled) && bySignal.MatchString(reply.Text):
		w.count("ended by a killed shell")
	case reply.Is("lost") && strings.Contains(reply.Text, "no record") && struck(cut, frozen, restarted):
		// A shell whose set-up was lost with the link can prove nothing. There is no exit code to miss.
		record.mustHave = "nothing"
		w.count("lost before they started")
	case strings.Contains(reply.Text, "no task") && struck(selfKilled) && !strings.Contains(said, "running"):
		w.count("queued in a killed process")
	case reply.IsError && struck(cut, frozen, restarted, shellKilled, selfKilled) && !strings.Contains(said, "running"):
		record.mustHave = "nothing"
		w.count("refused")
	default:
		w.problem("command %d should end in exit %d, but:\n%s", record.number, record.number%5, said)
	}
	return false
}

// runInSession checks that each command sees what the one before left.
func (w *worker) runInSession(number int) {
	if c := w.current(); w.sessionIn != c {
		if reply, alive := w.call(c, "ssh_connect", testbed.Args{"name": w.name, "host": w.site.link.Alias}); !alive || reply.IsError {
			w.count("refused")
			return
		}
		w.sessionIn, w.values = c, []string{""}
	}
	value := fmt.Sprint(number)
	saw, kept := w.run(number, 2, `echo "saw $last." >&2; last=`+value+"; ", testbed.Args{"session": w.name})
	known := !strings.Contains(saw, "saw")
	for _, possible := range w.values {
		known = known || strings.Contains(saw, "saw "+possible+".")
	}
	if !known {
		w.problem("command %d in a session %s, not one of %q", number, saw, w.values)
	}
	if kept {
		w.values = nil
	}
	w.values = append(w.values, value)
}

// checkLedgers compares the hosts' own record with the replies.
func (s *soak) checkLedgers() {
	times := map[string]int{}
	for _, site := range s.sites {
		for line := range strings.Lines(site.Sh("cat /srv/ledger/all")) {
			times[strings.TrimSpace(line)]++
		}
	}
	for _, c := range s.commands {
		started, ended := times[fmt.Sprint("started ", c.number)], times[fmt.Sprint("ended ", c.number)]
		if started > 1 || c.mustHave == "ended" && ended != 1 || c.mustHave == "nothing" && started > 0 {
			s.problem("command %d started %d times and ended %d times, after the replies:\n%s", c.number, started, ended, c.lastStatus)
		}
	}
}
