package files

import (
	"io/fs"
	"runtime"
	"time"
)

// same reports whether a copy of a would leave b as it is.
func (p *plan) same(a, b entry) bool {
	if a.mode.Type() == fs.ModeSymlink {
		return b.mode.Type() == fs.ModeSymlink && a.link == b.link
	}
	return a.size == b.size && sameMode(a.mode, b.mode) && p.sameTime(a.mtime, b.mtime)
}

func sameMode(a, b fs.FileMode) bool {
	return a == b || runtime.GOOS == "windows" && a.Type() == b.Type()
}

// grain is the smallest difference of times that both sides can keep.
func (p *plan) grain() time.Duration {
	if p.src.coarse || p.dst.coarse {
		return time.Second
	}
	return time.Microsecond
}

func (p *plan) sameTime(a, b time.Time) bool {
	return a.Truncate(p.grain()).Equal(b.Truncate(p.grain()))
}

// settling returns how long to wait before reading the source, so that any
// later edit gets a time that the next comparison can tell from the listed one.
func (p *plan) settling(localSource bool) (wait time.Duration) {
	// Kernels stamp files from a clock that ticks at least this often.
	const tick = 10 * time.Millisecond
	// The host's clock is not known, only assumed to be this close to ours.
	const skew = 15 * time.Minute
	for _, it := range p.items {
		grain := p.grain()
		if it.mtime.Nanosecond() == 0 {
			grain = time.Second
		}
		left := time.Until(it.mtime.Truncate(grain).Add(grain + tick))
		switch {
		case !it.mode.IsRegular():
		case localSource && left <= grain+tick:
			wait = max(wait, left)
		case !localSource && grain == time.Second && left.Abs() < skew:
			return grain + tick
		}
	}
	return wait
}
