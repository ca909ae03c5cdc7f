// Package output holds what a job printed, and turns it into text for a model.
//
// A Log keeps one stream as raw bytes at absolute offsets. Writers never wait
// for readers: each reader holds an offset and pulls.
package output

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"
)

const (
	chunkSize = 64 << 10
	// A Log keeps its first keptStart bytes, and as much of its end as the Budget allows.
	keptStart = 256 << 10
	// It may always hold minKept bytes, and never more than maxKept.
	minKept = 512 << 10
	maxKept = 16 << 20
	// BudgetSize is how much all Logs hold together before they drop their middles.
	BudgetSize = 20 << 20
	// headroom is more than one Append brings, so that other Logs give way before it has to drop anything.
	headroom = 2 << 20
)

// Budget counts the memory of the Logs that share it.
type Budget struct {
	used atomic.Int64
	// Reclaim is called when the budget is tight, to trim Logs that matter less.
	Reclaim func()
}

// Tight reports whether the Logs hold nearly all that they may.
func (b *Budget) Tight() bool { return b.used.Load() > BudgetSize-headroom }

// Piece is a run of output and the offset of its first byte.
type Piece struct {
	At   int64
	Data []byte
}

// End is the offset after the last byte.
func (p Piece) End() int64 { return p.At + int64(len(p.Data)) }

// Log is one stream of output. What it does not hold is a gap between pieces.
type Log struct {
	budget *Budget

	mu     sync.Mutex // guards the rest
	pieces []Piece
	held   int
	size   int64
}

// NewLog returns an empty Log that counts against budget.
func NewLog(budget *Budget) *Log { return &Log{budget: budget} }

// Size is the offset after the last byte, gaps included.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size
}

// SkipTo leaves a gap up to offset.
func (l *Log) SkipTo(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.size = max(l.size, offset)
}

// Append adds data at the end.
func (l *Log) Append(data []byte) {
	if l.budget.Tight() && l.budget.Reclaim != nil {
		l.budget.Reclaim()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(data) > 0 {
		last := len(l.pieces) - 1
		if last < 0 || l.pieces[last].End() != l.size || len(l.pieces[last].Data) == chunkSize {
			spare := l.makeRoom()
			l.pieces = append(l.pieces, Piece{At: l.size, Data: spare})
			last = len(l.pieces) - 1
		}
		piece := &l.pieces[last]
		n := min(len(data), chunkSize-len(piece.Data))
		piece.Data = append(piece.Data, data[:n]...)
		data = data[n:]
		l.size += int64(n)
		l.count(n)
	}
}

func (l *Log) count(n int) {
	l.held += n
	l.budget.used.Add(int64(n))
}

// makeRoom returns the buffer for a new piece. A flood reuses the oldest piece
// of its middle, so it makes no garbage.
func (l *Log) makeRoom() []byte {
	var spare []byte
	for l.held >= maxKept || l.held >= minKept && l.budget.used.Load() > BudgetSize {
		oldest := l.find(keptStart)
		spare = l.pieces[oldest].Data[:0]
		l.drop(oldest)
	}
	if spare == nil && l.held >= chunkSize {
		spare = make([]byte, 0, chunkSize)
	}
	return spare
}

func (l *Log) drop(index int) {
	l.count(-len(l.pieces[index].Data))
	l.pieces = slices.Delete(l.pieces, index, index+1)
}

// find returns the index of the first piece that ends after offset.
func (l *Log) find(offset int64) int {
	return sort.Search(len(l.pieces), func(i int) bool { return l.pieces[i].End() > offset })
}

// Trim drops all but the first piece and the last two.
func (l *Log) Trim() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.pieces) > 3 {
		l.drop(1)
	}
}

// Release drops everything, and gives its memory back to the budget.
func (l *Log) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(-l.held)
	l.pieces = nil
}

// Read copies up to limit bytes from the first one held at or after offset
// from. It stops at a gap. With nothing held there, the piece is empty.
func (l *Log) Read(from int64, limit int) Piece {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.read(from, limit)
}

func (l *Log) read(from int64, limit int) Piece {
	first := l.find(from)
	if first == len(l.pieces) {
		return Piece{At: max(from, l.size)}
	}
	out := Piece{At: max(from, l.pieces[first].At)}
	for _, piece := range l.pieces[first:] {
		if piece.At > out.End() || len(out.Data) >= limit {
			break
		}
		data := piece.Data[out.End()-piece.At:]
		out.Data = append(out.Data, data[:min(len(data), limit-len(out.Data))]...)
	}
	return out
}

// ReadLast copies up to limit bytes that end the Log, none from before offset
// from. It stops at a gap.
func (l *Log) ReadLast(from int64, limit int) Piece {
	l.mu.Lock()
	defer l.mu.Unlock()
	from = max(from, l.size-int64(limit))
	start := l.size
	for i := len(l.pieces) - 1; i >= 0 && start > from && l.pieces[i].End() == start; i-- {
		start = l.pieces[i].At
	}
	return l.read(max(start, from), limit)
}

// Missing counts the bytes between two offsets that the Log does not hold.
func (l *Log) Missing(from, to int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	to = min(to, l.size)
	missing := max(0, to-from)
	for _, piece := range l.pieces[l.find(from):] {
		missing -= max(0, min(to, piece.End())-max(from, piece.At))
	}
	return missing
}
