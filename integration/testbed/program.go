package testbed

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
)

// Run gives f a TB outside a test, runs its clean-ups, and reports whether it
// passed. Messages go to standard error. Fatalf and Skipf end the calling
// goroutine, as they do in a test.
func Run(f func(TB)) bool {
	p := &program{}
	for next := func() { f(p) }; next != nil; next = p.popCleanup() {
		var wg sync.WaitGroup
		wg.Go(next)
		wg.Wait()
	}
	return !p.Failed()
}

type program struct {
	failed atomic.Bool

	mu       sync.Mutex // guards cleanups
	cleanups []func()
}

func (*program) Helper() {}

func (p *program) Failed() bool { return p.failed.Load() }

func (*program) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (p *program) Errorf(format string, args ...any) {
	p.failed.Store(true)
	p.Logf(format, args...)
}

func (p *program) Fatalf(format string, args ...any) {
	p.Errorf(format, args...)
	runtime.Goexit()
}

func (p *program) Skipf(format string, args ...any) {
	p.Logf("skipped: "+format, args...)
	runtime.Goexit()
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) popCleanup() func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.cleanups) == 0 {
		return nil
	}
	last := p.cleanups[len(p.cleanups)-1]
	p.cleanups = p.cleanups[:len(p.cleanups)-1]
	return last
}
