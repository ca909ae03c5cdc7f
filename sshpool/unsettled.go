package sshpool

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sshmcp/sshmcp/sshpool/shell"
)

// A host does not notice a frozen link, so its command becomes a task only when a new
// connection says so. In case this process ends before that, the command's tag is left
// here for the next, as the name of an empty file.

const (
	unsettledLife = 7 * 24 * time.Hour
	// maxFences run at once, as each may wait 2 s for a note.
	maxFences = 8
)

func (r *Remote) unsettledPrefix() string {
	return fmt.Sprintf("%.8x-", sha256.Sum256([]byte(r.Host.User+"@"+r.Host.Address()+" "+r.Host.Name)))
}

// leaveUnsettled records a command that can no longer be heard, until settled is called.
func (r *Remote) leaveUnsettled(run *shell.Run) (settled func()) {
	path := filepath.Join(r.pool.unsettled, r.unsettledPrefix()+strings.TrimSuffix(run.Process.Tag, "."))
	if err := errors.Join(os.MkdirAll(r.pool.unsettled, 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
		slog.Warn("a later sshmcp may not find a command whose connection broke", "error", err)
	}
	return func() { _ = os.Remove(path) } // Another process may have done it.
}

// settleLeftovers makes tasks of the commands that other processes left unsettled on this host.
func (r *Remote) settleLeftovers(ctx context.Context) error {
	entries, _ := os.ReadDir(r.pool.unsettled) // It is missing until the first is left.
	var fences errgroup.Group
	fences.SetLimit(maxFences)
	for _, entry := range entries {
		forget := func() { _ = os.Remove(filepath.Join(r.pool.unsettled, entry.Name())) } // A second fence does no harm.
		if tag, ours := strings.CutPrefix(entry.Name(), r.unsettledPrefix()); ours && shell.ValidTag(tag+".") {
			fences.Go(func() error {
				_, err := r.query(ctx, shell.FenceByTag(tag+"."), false)
				if err == nil {
					forget()
				}
				return err
			})
		} else if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > unsettledLife {
			forget()
		}
	}
	return fences.Wait()
}
