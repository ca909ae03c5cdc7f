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
	"sync"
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
		f.leave(key)
		return nil, false, ctx.Err()
	}
}

func (f *Files) release(key turnKey) { <-f.leave(key).held }

// leave forgets a turn that has no more users, and nothing to resume.
func (f *Files) leave(key turnKey) *turn {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.turns[key]
	if t.users--; t.users == 0 && t.round == nil {
		delete(f.turns, key)
	}
	return t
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
