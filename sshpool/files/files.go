// Package files reads, writes and edits a host's files, and copies trees to and from it.
//
// Where the host has a POSIX shell, the work goes through that: scripts do many
// things in one round trip, and see the same files as commands do. SFTP serves
// the other hosts.
//
// A transfer has two sides. It walks both, makes a plan of the difference, and
// carries that out in rounds: each round copies its units into staging
// directories, several at a time, and then renames what is whole into place.
package files

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/sshmcp/sshmcp/sshpool"
)

// Files makes calls on the same file take turns, and remembers interrupted
// transfers. Its zero value is ready for use.
type Files struct {
	mu    sync.Mutex // guards turns, and the users of each
	turns map[turnKey]*turn
}

type turnKey struct {
	host, remote, local string
	upload, dry         bool
}

type turn struct {
	held  chan struct{}
	users int
	round *round // staged and not published; it belongs to whoever holds the turn
}

// take waits for the turn, and reports whether it had to.
func (f *Files) take(ctx context.Context, key turnKey) (t *turn, waited bool, err error) {
	f.mu.Lock()
	if f.turns == nil {
		f.turns = map[turnKey]*turn{}
	}
	if f.turns[key] == nil {
		f.turns[key] = &turn{held: make(chan struct{}, 1)}
	}
	t = f.turns[key]
	t.users++
	waited = t.users > 1
	f.mu.Unlock()
	select {
	case t.held <- struct{}{}:
		return t, waited, nil
	case <-ctx.Done():
		f.mu.Lock()
		defer f.mu.Unlock()
		t.users--
		return nil, false, ctx.Err()
	}
}

func (f *Files) release(key turnKey) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.turns[key]
	if t.users--; t.users == 0 && t.round == nil {
		delete(f.turns, key)
	}
	<-t.held
}

// Close removes what interrupted downloads had kept for a retry.
func (f *Files) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, t := range f.turns {
		if t.users == 0 && t.round != nil && !key.upload {
			t.round.removeLocally()
		}
	}
}

// remotePath returns p as an absolute path, or as one relative to the home.
func remotePath(target sshpool.Target, p string) (string, error) {
	switch err := checkPath(p); {
	case err != nil:
		return "", err
	case p == "~" || strings.HasPrefix(p, "~/"):
		return strings.TrimLeft(p[1:], "/"), nil
	case path.IsAbs(p) || target.Dir() == "":
		return p, nil
	}
	return target.Dir() + "/" + p, nil
}

var usersHome = regexp.MustCompile(`^~[\pL_][\pL\d_.@-]*(/|$)`)

func checkPath(p string) error {
	if p == "" || strings.Contains(p, "\x00") || len(p) > maxPath {
		return fmt.Errorf("%.80q is not a path: it must have 1 to %d bytes, and no NUL", p, maxPath)
	}
	if usersHome.MatchString(p) {
		return fmt.Errorf("%s: ~user is not expanded; give the absolute path, or start with ./ if the name really has a tilde", display(p))
	}
	return nil
}

func needsSFTP(err error) bool { return errors.Is(err, sshpool.ErrNoShell) || errors.Is(err, errUnfit) }
