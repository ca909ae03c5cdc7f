package sshpool

import (
	"context"
	"fmt"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/link"
	"github.com/sshmcp/sshmcp/sshpool/shell"
)

const (
	// maxLoggingIn bounds the shells that log in at once. A burst of quick
	// commands then shares a few shells, and only slow ones get one each.
	maxLoggingIn = 8
	// drainWait is how long a shell whose command has just ended is worth waiting for.
	drainWait = 25 * time.Millisecond
)

// resident returns a shell for one command. It fails with ErrNoShell if the
// host has none; the call that found that out also gets a *shell.SilenceError.
func (r *Remote) resident(ctx context.Context, urgent bool) (*shell.Resident, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var opened chan error
	began, patience, waited := time.Now(), time.After(drainWait), false
	for {
		if first, err := r.probe(ctx, urgent); first != nil || err != nil {
			return first, err
		}
		changed := r.link.Changed()
		resident, draining := r.unpark(shell.Ready, time.Time{})
		if resident == nil && (!draining || patience == nil) {
			// A shell whose set-up never arrives can leave no note. So it gets a
			// command early only if its opening has just shown that the link works.
			resident, _ = r.unpark(shell.LoggingIn, began)
		}
		if resident != nil {
			if (waited || resident.Warming()) && opened == nil {
				r.addSpare()
			}
			return resident, nil
		}
		if waited = true; opened == nil && (!draining || patience == nil) {
			result := make(chan error, 1)
			opened = result
			go func() { result <- r.openResident(ctx, urgent) }()
		}
		select {
		case <-changed:
		case <-patience:
			patience = nil
		case err := <-opened:
			if opened, waited = nil, false; err != nil {
				return nil, err
			}
		case <-ctx.Done():
			return nil, fmt.Errorf("%s: no shell was free in time: %w", r.Host.Alias, context.Cause(ctx))
		}
	}
}

// unpark takes an idle shell that is at a stage, and has answered or was opened
// after a time. Failing that, it tells whether one is draining.
func (r *Remote) unpark(want shell.Stage, after time.Time) (_ *shell.Resident, draining bool) {
	resident := r.unparkIf(func(resident *shell.Resident) bool {
		stage, usable := resident.Stage()
		draining = draining || usable && stage == shell.Draining
		return usable && stage == want && (resident.Surveys || resident.Opened.After(after))
	})
	return resident, draining
}

func (r *Remote) unparkIf(wanted func(*shell.Resident) bool) *shell.Resident {
	resident, _ := r.link.Unpark(func(value any) bool {
		resident, ok := value.(*shell.Resident)
		return ok && wanted(resident)
	}).(*shell.Resident)
	return resident
}

// openResident starts a shell and parks it, for whoever is first to want it.
func (r *Remote) openResident(ctx context.Context, urgent bool) error {
	release := func() {}
	if !urgent {
		var err error
		if release, err = hold(ctx, r.opening); err != nil {
			return err
		}
	}
	ch, err := r.link.Open(ctx, urgent)
	if err != nil {
		release()
		return err
	}
	resident, err := shell.StartResident(ch, true, r.link.Notify)
	if err != nil {
		release()
		return nil //nolint:nilerr // The connection broke, and the caller's next try opens another.
	}
	r.link.Park(ch, resident)
	go func() {
		if <-resident.LoggedIn(); resident.Silent() {
			// The account has changed, as when its password expires. The next probe shows how.
			r.know(func(known *learned) { known.hasShell = false })
			r.link.Notify()
		}
		release()
	}()
	return nil
}

// addSpare starts a shell ahead of need, unless one is idle or logging in
// already, or the connection has no room.
func (r *Remote) addSpare() {
	if ready, _ := r.unpark(shell.Ready, time.Time{}); ready != nil {
		r.link.Park(ready.Channel, ready)
		return
	}
	if connected, room := r.link.Room(); room && len(r.opening) == 0 {
		go func() { _ = r.openResident(connected, false) }() // The next command meets the same error.
	}
}

// retire closes the idle shells from before a time, once one has turned a command
// down. If a start-up file has changed, each of the others would do so too.
func (r *Remote) retire(before time.Time) {
	old := func(resident *shell.Resident) bool { return resident.Opened.Before(before) }
	for resident := r.unparkIf(old); resident != nil; resident = r.unparkIf(old) {
		resident.Channel.Close()
	}
}

// rest gives back a shell whose command is done.
func (r *Remote) rest(resident *shell.Resident) {
	r.greeted(resident)
	resident.Rest()
	r.link.Park(resident.Channel, resident)
}

// await waits until a command has started, or its shell has broken. Once detach
// is closed, it will start as a task.
func await(ctx context.Context, run *shell.Run, detach <-chan struct{}) {
	defer run.Shell.Channel.Conn.Expect(link.Prompt)()
	for {
		select {
		case <-detach:
			detach = nil
			run.Detach()
			continue
		case <-run.Started:
		case <-run.Broken:
		case <-ctx.Done():
		}
		return
	}
}
