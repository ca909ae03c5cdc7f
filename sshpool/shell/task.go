package shell

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Format is the version of the task directory that docs/tasks.md describes.
const Format = 1

// maxFound bounds the tasks that are taken from one report of a host.
const maxFound = 50_000

// Facts is a task's task.json.
type Facts struct {
	Format  int       `json:"format"`
	Name    string    `json:"name"`
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	Sudo    bool      `json:"sudo"`
	Nonce   string    `json:"nonce"`
}

// Process identifies a command's processes.
type Process struct {
	PID, Born string // its first process
	Tag       string // the value of SSHMCP_JOB that its descendants inherit
}

// The states of a Task that has no exit code.
const (
	TaskRunning   = "running"
	TaskKilled    = "killed"
	TaskRebooted  = "rebooted"
	TaskElsewhere = "elsewhere" // it belongs to another machine that shares this home
)

// Task is what a host knows of a task.
type Task struct {
	Facts
	Process             Process
	State               string // one of the constants, or the exit code
	Node                string
	Cancelled, DiskFull bool
	// Base is how much of each stream was printed before it was a task.
	Base [2]int64
	Gap  bool // some of that is missing
}

var validName = regexp.MustCompile(`^[a-z2-7]{12}$`)

// ValidName reports whether NewName could have made name.
func ValidName(name string) bool { return validName.MatchString(name) }

// parseTask reads what report sends in task.sh.
func parseTask(message string) (Task, error) {
	field := strings.SplitN(message, " ", 10)
	if len(field) != 10 {
		return Task{}, errors.New("its directory is damaged")
	}
	task := Task{
		State: field[0], Cancelled: strings.Contains(field[1], ",cancelled,"), DiskFull: strings.Contains(field[1], ",disk-full,"),
		Node: field[2], Process: Process{PID: field[3], Born: field[4], Tag: field[5]}, Gap: field[8] != "whole",
	}
	out, outErr := strconv.ParseUint(field[6], 10, 48)
	errOut, errErr := strconv.ParseUint(field[7], 10, 48)
	task.Base = [2]int64{int64(out), int64(errOut)}
	err := errors.Join(outErr, errErr, json.Unmarshal([]byte(field[9]), &task.Facts))
	switch {
	case task.Format > Format:
		return task, fmt.Errorf("it has format %d, from a newer sshmcp; upgrade to read it", task.Format)
	case err != nil || !ValidName(task.Name) || !ValidName(task.Nonce) || !ValidTag(task.Process.Tag):
		return task, errors.New("its directory is damaged")
	}
	return task, nil
}

var validTag = regexp.MustCompile(`^[a-z2-7]{12}\.[0-9]+\.$`)

// ValidTag keeps a damaged record from naming other commands' processes.
func ValidTag(tag string) bool { return validTag.MatchString(tag) }

// Query is a script of ours for a runner, and the reader of its answer.
type Query struct {
	Script string
	*Frames
	Answer *Answer
}

// Answer is what the marks of a Query have said.
type Answer struct {
	Tasks      []Task
	Unreadable error // why a task was left out

	// A fenced shell's note names the last command that it started, and has its exit code if it ended.
	Noted          bool
	Last, LastCode string
	Gone           bool // there is no note, and no process of the command

	Signalled bool
	Survivors []string
}

func query(library, code string, text func(at int64, data []byte)) Query {
	nonce, answer, at := NewName(), &Answer{}, int64(0)
	return Query{Script: library + "nonce=" + nonce + "\n" + code, Answer: answer, Frames: NewFrames(nonce, func(data []byte) {
		if text != nil {
			text(at, data)
			at += int64(len(data))
		}
	}, func(message string) {
		switch kind, value, _ := strings.Cut(message, " "); kind {
		case "at":
			at, _ = strconv.ParseInt(value, 10, 64) // Our own script wrote the number.
		case "task":
			if task, err := parseTask(value); err != nil {
				answer.Unreadable = err
			} else if len(answer.Tasks) < maxFound {
				answer.Tasks = append(answer.Tasks, task)
			}
		case "note":
			answer.Noted = true
			answer.Last, answer.LastCode, _ = strings.Cut(value, ".")
		case "gone":
			answer.Gone = true
		case "signalled":
			answer.Signalled = true
		case "survivor":
			answer.Survivors = append(answer.Survivors, value)
		}
	})}
}

// ListTasks reports every task on the host, and removes those that have expired.
func ListTasks() Query { return query(followScript(), call("each_store survey task.json"), nil) }

// Describe reports one task, or failing that any note of its command.
func Describe(name string) Query {
	return query(followScript(), describe(name)+"each_store find_note "+Quote(name)+"\n", nil)
}

func describe(name string) string { return "enter " + Quote(name) + " && report .\n" }

// Fence settles what became of a command whose shell can no longer be heard.
// Afterwards that shell starts nothing.
func (r *Run) Fence() Query {
	return query(followScript(), call("fence", r.Shell.name, r.Process.Tag)+describe(r.Name), nil)
}

// FenceByTag is Fence for a command of another process.
func FenceByTag(tag string) Query {
	name, _, _ := strings.Cut(tag, ".")
	return query(followScript(), call("fence", name, tag), nil)
}

// Cancel stops a command's processes, unless its task has ended, and checks that they are gone.
func Cancel(name string, process Process, sudo bool) Query {
	code := call("cancel", name, process.Tag, process.PID+":"+process.Born)
	if sudo {
		code = call("use_callers_stores") + code
	}
	return query(cancelScript(), code, nil)
}

// NoteCancel records that a task was cancelled. Cancel does that too, but on NFS root may be kept out of a home.
func NoteCancel(name string) Query { return query(cancelScript(), call("note_cancel", name), nil) }

// Fetch passes what the host has kept of a stream between two offsets to text.
func Fetch(task Task, stream int, from, to int64, text func(at int64, data []byte)) Query {
	return query(followScript(), "enter "+Quote(task.Name)+" && "+call("fetch", streamNames[stream], task.Base[stream], from, to), text)
}

// Backfill gathers what a command printed before it became a task, to be
// written into its directory.
type Backfill struct {
	code strings.Builder
}

// Add includes a piece of a stream.
func (b *Backfill) Add(stream int, at int64, data []byte) {
	fmt.Fprintf(&b.code, "printf %%b '%s' >part && mv part %s.a$((origin + %d))\n", escape(string(data)), streamNames[stream], at)
}

// Size is about the number of bytes gathered.
func (b *Backfill) Size() int { return b.code.Len() }

// Query writes the pieces and the task's Base, and empties the Backfill.
func (b *Backfill) Query(task Task) Query {
	defer b.code.Reset()
	whole := "whole"
	if task.Gap {
		whole = "gap"
	}
	return query(followScript(), fmt.Sprintf("umask 077\nenter %s || exit\n%secho %d %d %s >part && mv part before\n",
		Quote(task.Name), b.code.String(), task.Base[Stdout], task.Base[Stderr], whole), nil)
}
