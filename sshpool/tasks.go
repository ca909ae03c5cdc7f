package sshpool

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// TaskInfo is one line of a list of tasks.
type TaskInfo struct {
	ID, Name, Title, Session string
	Host                     *hosts.Host
	Status                   Status
}

// SplitTaskID returns the host that a task's ID names.
func SplitTaskID(id string) (host string, ok bool) {
	at := strings.LastIndexByte(id, ':')
	if at < 1 || !shell.ValidName(id[at+1:]) {
		return "", false
	}
	return id[:at], true
}

func taskName(id string) string { return id[strings.LastIndexByte(id, ':')+1:] }

// Job returns the job of this process that has an ID, or nil. Whatever host the
// ID names, the job's own Host is the one that counts.
func (p *Pool) Job(id string) *Job { return p.known(taskName(id)) }

// Remote is where the job runs.
func (j *Job) Remote() *Remote { return j.remote }

// Task finds a task that the host has recorded, and follows it as a Job. It
// returns nil if there is none.
func (r *Remote) Task(ctx context.Context, id string) (*Job, error) {
	var answer *shell.Answer
	err := r.settleLeftovers(ctx)
	if err == nil {
		answer, err = r.query(ctx, shell.Describe(taskName(id)), false)
	}
	if err != nil {
		return nil, fmt.Errorf("task %s cannot be looked up now. It may still be running, so do not run it again: %w", id, err)
	}
	if answer.Unreadable != nil {
		return nil, fmt.Errorf("task %s: %w", id, answer.Unreadable)
	}
	if len(answer.Tasks) == 0 {
		return r.noted(id, answer), nil
	}
	task := answer.Tasks[0]
	if status := taskStatus(task); status.State == Lost {
		return nil, fmt.Errorf("task %s: %w", id, status.Err)
	}
	c := newCommand(r.pool.newJob(Target{Remote: r}, Command, task.Command, task.Name))
	c.capture = shell.NewCapture(task.Nonce, c.write)
	c.task, c.isTask, c.sent, c.behind = &task, true, true, true
	c.status.Started, c.status.Ending = task.Started, ending(task)
	c.identify(task.Process, task.Sudo)
	c.settled()
	if task.Gap {
		c.note("some of what it printed before it became a task may be missing: a gap")
	}
	return r.pool.launch(c.Job, func() {
		c.setState(Running, nil)
		if err := c.follow(task, recentOutput); err != nil {
			c.fail(err)
		}
	}), nil
}

// noted returns the job of a command that ended before it could become a task, if its shell left its exit code.
func (r *Remote) noted(id string, answer *shell.Answer) *Job {
	code, err := strconv.Atoi(answer.LastCode)
	if err != nil {
		return nil
	}
	job := r.pool.newJob(Target{Remote: r}, Command, "", taskName(id))
	job.isTask, job.sent, job.behind = true, true, true
	job.note("it ended before it could become a task, so the host kept none of its output: a gap")
	return r.pool.launch(job, func() { job.finish(Status{State: Exited, Code: code}) })
}

// Reconnect briefly tries to learn the state of the tasks that are not being followed.
func (p *Pool) Reconnect(ctx context.Context) {
	var trying sync.WaitGroup
	for _, job := range p.Jobs() {
		job.mu.Lock()
		stale := job.behind || job.status.State == Lost
		job.mu.Unlock()
		if stale {
			trying.Go(func() { job.CatchUp(ctx) })
		}
	}
	trying.Wait()
}

// Tasks lists the tasks of this process, oldest first.
func (p *Pool) Tasks() []TaskInfo {
	var tasks []TaskInfo
	for _, job := range p.Jobs() {
		if status := job.Status(); job.IsTask() || !status.Final() {
			tasks = append(tasks, TaskInfo{ID: job.ID, Name: job.name, Host: job.Host, Title: job.Title, Session: job.Session, Status: status})
		}
	}
	return tasks
}

// Tasks lists the tasks that the host has recorded, oldest first.
func (r *Remote) Tasks(ctx context.Context) ([]TaskInfo, error) {
	if err := r.settleLeftovers(ctx); err != nil {
		return nil, err
	}
	answer, err := r.query(ctx, shell.ListTasks(), false)
	var tasks []TaskInfo
	for _, task := range answer.Tasks {
		if task.State != shell.TaskElsewhere {
			tasks = append(tasks, TaskInfo{ID: taskID(r.Host, task.Name), Name: task.Name, Host: r.Host, Title: task.Command, Status: taskStatus(task)})
		}
	}
	slices.SortStableFunc(tasks, func(a, b TaskInfo) int { return a.Status.Started.Compare(b.Status.Started) })
	return tasks, err
}
