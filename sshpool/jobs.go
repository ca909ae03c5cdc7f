package sshpool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/sshmcp/sshmcp/sshpool/output"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

const (
	// MaxJobs bounds the jobs that are unfinished at once.
	MaxJobs = 5000
	// keptTasks is how many finished tasks are remembered. Those recorded on a
	// host can be found there again.
	keptTasks = 500
	// keptLogs is how many of them keep some output however short memory is.
	keptLogs = 32
)

// newJob makes a job that is not yet listed or running.
func (p *Pool) newJob(target Target, kind Kind, title, name string) *Job {
	job := &Job{
		ID: taskID(target.Remote.Host, name), Kind: kind, Title: title, Host: target.Remote.Host,
		Logs: [2]*output.Log{output.NewLog(&p.budget), output.NewLog(&p.budget)},
		name: name, remote: target.Remote, leaving: make(chan struct{}), detached: make(chan struct{}), recorded: make(chan struct{}),
	}
	if target.Session != nil {
		job.Session = target.Session.Name
	}
	job.detach = sync.OnceFunc(func() { close(job.detached) })
	job.ctx, job.interrupt = context.WithCancelCause(p.ctx)
	return job
}

// launch lists a job and has run carry it to its end. If a job of that name is
// listed already, it returns that one.
func (p *Pool) launch(job *Job, run func()) *Job {
	p.mu.Lock()
	listed, refusal := p.jobs[job.name], error(nil)
	switch {
	case listed != nil:
		job.interrupt(context.Canceled)
		job = listed
	case p.closing:
		refusal = errShutdown
	case len(p.jobs)-len(p.finished) >= MaxJobs:
		refusal = fmt.Errorf("%d jobs are unfinished, which is the limit. Wait for some, or cancel them", MaxJobs)
	default:
		p.launched++
		p.jobs[job.name], job.number = job, p.launched
		useAllThreads(job.Kind == Transfer || len(p.jobs)-len(p.finished) > 1 || len(p.forwards) > 0)
		p.running.Go(run)
	}
	p.mu.Unlock()
	if refusal != nil {
		job.fail(refusal)
	}
	p.changed()
	return job
}

// Go runs work as a job. Cancelling the job cancels ctx and waits for work to return.
func (p *Pool) Go(target Target, kind Kind, title string, work func(ctx context.Context, job *Job) (summary string, err error)) *Job {
	job := p.newJob(target, kind, title, shell.NewName())
	close(job.recorded)
	return p.launch(job, func() {
		job.setState(Running, nil)
		summary, err := work(job.ctx, job)
		if err != nil {
			job.fail(err)
		} else {
			job.finish(Status{State: Done, Summary: summary})
		}
	})
}

// Jobs returns the unfinished jobs and the recent tasks, oldest first.
func (p *Pool) Jobs() []*Job {
	p.mu.Lock()
	jobs := slices.Collect(maps.Values(p.jobs))
	p.mu.Unlock()
	slices.SortFunc(jobs, func(a, b *Job) int { return a.number - b.number })
	return jobs
}

func (p *Pool) known(name string) *Job {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.jobs[name]
}

// Release is called when the job's first call is over. The job is kept as a
// task if it goes on or keep is set, and otherwise forgotten.
func (j *Job) Release(keep bool) {
	j.mu.Lock()
	was, final := j.isTask, j.status.Final()
	j.isTask = was || keep || !final
	j.mu.Unlock()
	switch pool := j.remote.pool; {
	case was || !final:
	case keep:
		pool.retain(j)
	default:
		pool.mu.Lock()
		defer pool.mu.Unlock()
		pool.forget(j)
	}
}

// IsTask reports whether the job has outlived its first call.
func (j *Job) IsTask() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.isTask
}

// forget needs the mutex.
func (p *Pool) forget(job *Job) {
	delete(p.jobs, job.name)
	job.Logs[shell.Stdout].Release()
	job.Logs[shell.Stderr].Release()
}

// retain remembers a finished task.
func (p *Pool) retain(job *Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.finished = append(p.finished, job); len(p.finished) > keptTasks {
		p.forgetOldest()
	}
}

// forgetOldest needs the mutex.
func (p *Pool) forgetOldest() {
	p.forget(p.finished[0])
	p.finished = slices.Delete(p.finished, 0, 1)
	p.trimmed = max(0, p.trimmed-1)
}

// reclaim frees memory for new output, first at the cost of what can be fetched again, then of the oldest finished tasks.
func (p *Pool) reclaim() {
	for _, job := range p.Jobs() {
		if watched, _ := job.attention(); !watched && job.Durable() && p.budget.Tight() {
			job.trim()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; p.budget.Tight() && p.trimmed < len(p.finished); p.trimmed++ {
		p.finished[p.trimmed].trim()
	}
	for p.budget.Tight() && len(p.finished) > keptLogs && p.finished[0].Logs[0].Size()+p.finished[0].Logs[1].Size() > 32<<10 {
		p.forgetOldest()
	}
}

func (j *Job) trim() {
	for _, log := range j.Logs {
		log.Trim()
	}
}

var errCancelled = errors.New("it was cancelled")
