package tools

import (
	"sync"
)

// arrivals keeps each session's calls in their order of arrival while they are
// authorized, which can mean waiting for the person.
type arrivals struct {
	mu   sync.Mutex               // guards last
	last map[string]chan struct{} // by session: closed when the latest call has left its place
}

// place is a call's place among the arrivals. The zero place has nobody ahead or behind.
type place struct {
	ahead   <-chan struct{}
	release func()
}

func (a *arrivals) join(session string) place {
	a.mu.Lock()
	defer a.mu.Unlock()
	ahead, mine := a.last[session], make(chan struct{})
	a.last[session] = mine
	return place{ahead, sync.OnceFunc(func() {
		close(mine)
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.last[session] == mine {
			delete(a.last, session)
		}
	})}
}

// await returns when the earlier calls have left their places.
func (p place) await() {
	if p.ahead != nil {
		<-p.ahead
	}
}

// leave lets the next call go, but not before the earlier ones. It can be called twice.
func (p place) leave() {
	p.await()
	if p.release != nil {
		p.release()
	}
}
