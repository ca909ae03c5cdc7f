package files

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/dial"
	"github.com/sshmcp/sshmcp/sshpool/files/guard"
)

const (
	// patience is how long a transfer tries to reconnect without getting further.
	patience    = 15 * time.Second
	maxAttempts = 1000
	// cleanUpTime has to cover a new SFTP session and its dozen round trips.
	cleanUpTime = 10 * time.Second
)

// A Transfer copies a file or a tree between this machine and a host.
type Transfer struct {
	Upload        bool
	Local, Remote string

	Exclude                   []string
	Gitignore, Delete, DryRun bool

	Guard    *guard.Guard
	Progress func(done, total int64)
}

// A transfer is a Transfer under way.
type transfer struct {
	Transfer
	remote                *sshpool.Remote
	local                 *localDisk
	localPath, remotePath string
	state                 *turn
	report                *Report

	overSFTP       bool
	followsAnother bool // it waited for the same transfer, which may have done the work
	advanced       atomic.Bool
}

// Copy does the transfer. Entries of a tree that fail are in the report, and
// are no error. The report also tells what was done before an error.
func (f *Files) Copy(ctx context.Context, target sshpool.Target, spec Transfer) (*Report, error) {
	start := time.Now()
	t := &transfer{Transfer: spec, remote: target.Remote, local: &localDisk{}, report: &Report{DryRun: spec.DryRun}}
	defer t.local.close()
	var err error
	if t.remotePath, err = remotePath(target, spec.Remote); err != nil {
		return t.report, err
	}
	if t.localPath, err = localPath(spec.Local); err != nil {
		return t.report, err
	}
	key := turnKey{host: target.Remote.Host.Alias, remote: t.remotePath, local: t.localPath, upload: spec.Upload, dry: spec.DryRun}
	if t.state, t.followsAnother, err = f.take(ctx, key); err != nil {
		return t.report, err
	}
	defer f.release(key)
	if err = t.persist(ctx); err != nil && (ctx.Err() != nil || !retryable(err)) {
		t.cleanUp(ctx)
	}
	if err != nil && t.state.round != nil && len(t.state.round.stages) > 0 {
		t.report.note += fmt.Sprintf("every file is wholly old or wholly new, and the same call again goes on from what waits in %s\n",
			display(t.state.round.stages[0]))
	}
	t.report.Took, t.report.stopped = time.Since(start), err != nil
	return t.report, err
}

func retryable(err error) bool { return errors.Is(err, sshpool.ErrLost) || dial.Transient(err) }

// persist makes attempts for as long as the link comes back.
func (t *transfer) persist(ctx context.Context) error {
	var deadline time.Time
	pause := time.Duration(0)
	for attempts := 1; ; attempts++ {
		t.report.Unchanged, t.report.Failures, t.report.skipped = 0, nil, nil
		earlier := t.report.Files
		err := t.withRemote(ctx, func(remote side) error { return (&attempt{transfer: t}).run(ctx, remote) })
		t.report.Unchanged = max(0, t.report.Unchanged-earlier)
		// A host that was never reached is not waited for.
		if !retryable(err) || attempts == 1 && !errors.Is(err, sshpool.ErrLost) {
			return err
		}
		if t.advanced.Swap(false) || attempts == 1 {
			deadline, pause = time.Now().Add(patience), 50*time.Millisecond
		}
		if time.Now().After(deadline) || attempts == maxAttempts {
			return err
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
		pause = min(2*pause, 2*time.Second)
	}
}

func (t *transfer) withRemote(ctx context.Context, use func(side) error) error {
	if !t.overSFTP {
		if err := use(&shellSide{remote: t.remote}); !needsSFTP(err) {
			return err
		}
		t.overSFTP = true
	}
	return withSFTP(ctx, t.remote, func(d *sftpDisk) error { return use(d.side()) })
}

// cleanUp removes what is staged, though ctx may have ended. If it cannot, the round is kept.
func (t *transfer) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	switch {
	case t.state.round == nil:
	case t.Upload:
		_ = t.withRemote(ctx, func(host side) error { return t.discard(ctx, host) })
	default:
		_ = t.discard(ctx, nil)
	}
}

// discard removes the interrupted round. Only an upload needs the host for that.
func (t *transfer) discard(ctx context.Context, host side) error {
	if !t.Upload {
		t.state.round.removeLocally()
	} else if err := host.apply(ctx, t.state.round.removals()); err != nil {
		return err
	}
	t.state.round = nil
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return linkError{ctx.Err()}
	case <-time.After(d):
		return nil
	}
}
