package history

import (
	"bytes"
	"cmp"
	"slices"
	"time"
)

// A Label describes a job to a reader that may have missed its start.
type Label struct {
	ID      string    `json:"-"`
	Kind    string    `json:"kind"`
	Title   string    `json:"title"`
	Started time.Time `json:"started"`
}

// A Type says what a Record's data is.
type Type string

// The data of Start and End is the job's title and its status, each with a newline.
const (
	Start  Type = "start"
	Stdout Type = "stdout"
	Stderr Type = "stderr"
	End    Type = "end"
)

// A Record is a piece of one job's story.
type Record struct {
	Job  *Label
	Type Type
	Data []byte
	Took time.Duration // for End
}

// span is a Record whose data lies in the feed's buffer.
type span struct {
	job      *Label
	typ      Type
	from, to int64
	took     time.Duration
}

func (s span) isOutput() bool { return s.typ == Stdout || s.typ == Stderr }

const (
	// bytesPerSpan bounds the spans when jobs or streams alternate byte by byte.
	bytesPerSpan = 64
	// maxBatch bounds what a stalled reader holds on to, and a browser takes in at once.
	maxBatch = 32 << 10
)

// A Feed holds the records of one session or host. Offsets count their data.
type Feed struct {
	history    *History
	first, end int64
	buffer     []byte // the bytes just before end, of which spans cover the newest
	spans      []span
	grown      chan struct{} // made for readers who wait, closed by the next Add
}

// Add copies a record into the feed.
func (f *Feed) Add(r Record) {
	h := f.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, open := h.feeds[f]; !open || len(r.Data) == 0 {
		return
	}
	s := span{job: r.Job, typ: r.Type, from: f.end, to: f.end + int64(len(r.Data)), took: r.Took}
	if last := len(f.spans) - 1; last >= 0 && s.isOutput() && f.spans[last].job == s.job && f.spans[last].typ == s.typ {
		f.spans[last].to = s.to
	} else {
		f.spans = append(f.spans, s)
	}

	// The buffer slides only when it holds twice its budget, so a flood costs
	// two copies of each byte and no garbage.
	budget := h.budget()
	data := tail(r.Data, budget)
	if len(f.buffer)+len(data) > 2*budget {
		f.buffer = append(f.buffer[:0], tail(f.buffer, budget-len(data))...)
	}
	f.buffer = append(f.buffer, data...)
	f.end = s.to
	h.written += int64(len(r.Data))
	f.trim(budget)

	if f.grown != nil {
		close(f.grown)
		f.grown = nil
	}
}

func (f *Feed) trim(budget int) {
	oldest := f.end - int64(budget)
	for len(f.spans) > 0 {
		s := &f.spans[0]
		if len(f.spans) <= budget/bytesPerSpan && (s.from >= oldest || s.isOutput() && s.to > oldest) {
			s.from = max(s.from, oldest)
			break
		}
		*s = span{}
		f.spans = f.spans[1:]
	}
	if cap(f.buffer) > 3*budget {
		f.buffer = bytes.Clone(tail(f.buffer, budget))
	}
}

func tail(b []byte, n int) []byte { return b[max(0, len(b)-n):] }

// Close frees the feed's share of the limit, and makes it ignore further records.
func (f *Feed) Close() {
	f.history.mu.Lock()
	defer f.history.mu.Unlock()
	delete(f.history.feeds, f)
}

// A Batch is the result of a Read.
type Batch struct {
	Records []Record
	Skipped int64           // the bytes between the offset asked for and the first record
	Next    int64           // the offset for the next Read
	More    <-chan struct{} // closed once there is something at Next
}

// Read returns copies of the records from an offset on. A negative offset asks
// for the last Lines lines.
func (f *Feed) Read(offset int64) Batch {
	f.history.mu.Lock()
	defer f.history.mu.Unlock()
	lines := MaxLines
	if offset < f.first || offset > f.end {
		offset, lines = f.first, f.history.lines
	}
	from := f.end
	if len(f.spans) > 0 {
		from = f.lastLines(max(offset, f.spans[0].from), lines)
	}
	limit := from + maxBatch

	i, _ := slices.BinarySearchFunc(f.spans, from, func(s span, at int64) int { return cmp.Compare(s.to, at+1) })
	if i < len(f.spans) && !f.spans[i].isOutput() {
		from = f.spans[i].from // A title or a status is sent whole.
	}
	batch := Batch{Skipped: max(0, from-offset), Next: from}
	for ; i < len(f.spans) && batch.Next < limit; i++ {
		s := f.spans[i]
		if s.isOutput() {
			s.to = min(s.to, limit)
		}
		batch.Records = append(batch.Records, Record{s.job, s.typ, bytes.Clone(f.bytes(batch.Next, s.to)), s.took})
		batch.Next = s.to
	}

	if batch.Next < f.end {
		more := make(chan struct{})
		close(more)
		batch.More = more
		return batch
	}
	if f.grown == nil {
		f.grown = make(chan struct{})
	}
	batch.More = f.grown
	return batch
}

// lastLines moves an offset forward until no more than so many lines follow it.
func (f *Feed) lastLines(from int64, lines int) int64 {
	text := bytes.TrimSuffix(f.bytes(from, f.end), []byte("\n"))
	for range lines {
		newline := bytes.LastIndexByte(text, '\n')
		if newline < 0 {
			return from
		}
		text = text[:newline]
	}
	return from + int64(len(text)) + 1
}

func (f *Feed) bytes(from, to int64) []byte {
	start := f.end - int64(len(f.buffer))
	return f.buffer[from-start : to-start]
}
