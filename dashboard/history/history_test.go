package history

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func text(b Batch) string {
	var all []byte
	for _, r := range b.Records {
		all = append(all, r.Data...)
	}
	return string(all)
}

func TestNewReaderGetsTheLastLines(t *testing.T) {
	h := New()
	f, job := h.NewFeed(), &Label{}
	for n := 1; n <= 2000; n++ {
		f.Add(Record{Job: job, Type: Stdout, Data: fmt.Appendf(nil, "%d\n", n)})
	}
	for _, lines := range []int{DefaultLines, MinLines, 1500} {
		if err := h.SetLines(lines); err != nil {
			t.Fatal(err)
		}
		got := strings.Fields(text(f.Read(-1)))
		if len(got) != lines || got[0] != fmt.Sprint(2001-lines) {
			t.Errorf("asked for %d lines, got %d from %s", lines, len(got), got[0])
		}
	}
	for _, lines := range []int{-1, MinLines - 1, MaxLines + 1} {
		if h.SetLines(lines) == nil {
			t.Errorf("%d lines were accepted", lines)
		}
	}
}

// Whatever is written, and whenever the limit changes, every byte reaches a
// reader once, under its own job and type, or is counted as skipped.
func TestReaderAccountsForEveryByte(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		h := New()
		f, jobs := h.NewFeed(), []*Label{{ID: "a"}, {ID: "b"}}
		var written []byte
		var owners []span
		var offset int64
		read := func() {
			batch := f.Read(offset)
			offset += batch.Skipped
			for _, r := range batch.Records {
				for owners[0].to <= offset {
					owners = owners[1:]
				}
				want, end := owners[0], offset+int64(len(r.Data))
				whole := want.isOutput() || want.from == offset && want.to == end
				if r.Job != want.job || r.Type != want.typ || !whole || !bytes.Equal(r.Data, written[offset:end]) {
					t.Fatalf("seed %d: a wrong %s record at %d", seed, r.Type, offset)
				}
				offset = end
			}
			if batch.Next != offset {
				t.Fatalf("seed %d: Next is %d, want %d", seed, batch.Next, offset)
			}
		}
		for range 300 {
			s := span{job: jobs[random.IntN(2)], typ: []Type{Start, Stdout, Stdout, Stderr, End}[random.IntN(5)]}
			size := 1 + random.IntN(100)
			if s.isOutput() {
				size = 1 + random.IntN(1<<random.IntN(20))
			}
			line := fmt.Sprintf("%*d\n", random.IntN(200), random.Int())
			data := bytes.Repeat([]byte(line), size/len(line)+1)[:size]
			s.from, s.to = int64(len(written)), int64(len(written)+size)
			written, owners = append(written, data...), append(owners, s)
			f.Add(Record{Job: s.job, Type: s.typ, Data: data})
			switch random.IntN(20) {
			case 0:
				_ = h.SetLines(MinLines + random.IntN(MaxLines/2))
			case 1, 2, 3:
				read()
			}
		}
		for offset < int64(len(written)) {
			read()
		}
	}
}

func TestMemoryIsBoundedOverAllFeeds(t *testing.T) {
	h := New()
	_ = h.SetLines(MaxLines)
	job, chunk := &Label{}, make([]byte, 32<<10)
	for range 45 {
		f := h.NewFeed()
		for range 100 {
			f.Add(Record{Job: job, Type: Stdout, Data: chunk})
		}
	}
	held := 0
	for f := range h.feeds {
		held += cap(f.buffer)
	}
	if held > 3*totalBytes {
		t.Errorf("the feeds hold %d bytes", held)
	}

	f := h.NewFeed()
	for n := range 100_000 {
		f.Add(Record{Job: job, Type: []Type{Stdout, Stderr}[n%2], Data: chunk[:1]})
	}
	if len(f.spans) > h.budget()/bytesPerSpan {
		t.Errorf("one feed holds %d spans", len(f.spans))
	}
}

func TestReaderIsWokenByNewRecordsOnly(t *testing.T) {
	f := New().NewFeed()
	more := f.Read(-1).More
	select {
	case <-more:
		t.Fatal("woken with nothing to read")
	default:
	}
	f.Add(Record{Job: &Label{}, Type: Stdout, Data: []byte("x")})
	<-more
}

func TestOffsetOfAnEarlierFeedStartsAfresh(t *testing.T) {
	h := New()
	old := h.NewFeed()
	old.Add(Record{Job: &Label{}, Type: Stdout, Data: []byte("old\n")})
	offset := old.Read(-1).Next
	old.Close()

	f := h.NewFeed()
	f.Add(Record{Job: &Label{}, Type: Stdout, Data: []byte("the new one\n")})
	if batch := f.Read(offset); text(batch) != "the new one\n" || batch.Skipped != 0 {
		t.Errorf("got %q after skipping %d", text(batch), batch.Skipped)
	}
}
