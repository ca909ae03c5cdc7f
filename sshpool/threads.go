package sshpool

import (
	"runtime"
	"sync"
)

// floodChunk is a piece of output so large that more is likely to follow.
const floodChunk = 16 << 10

// threads is how many run Go code at once. A lone command is served sooner by one,
// as each of its packets would wake a second to look for work. All else gets every core.
var threads = struct {
	sync.Mutex
	all, now int
}{all: runtime.GOMAXPROCS(0)}

func useAllThreads(all bool) {
	threads.Lock()
	defer threads.Unlock()
	want := 1
	// On Windows, the read of standard input would keep a single thread from its work.
	if all || runtime.GOOS == "windows" {
		want = threads.all
	}
	if threads.now != want {
		threads.now = want
		runtime.GOMAXPROCS(want)
	}
}
