package output

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func logOf(data []byte) *Log {
	log := NewLog(new(Budget))
	log.Append(data)
	return log
}

func TestLogsKeepTheirEndsWithinTheBudget(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pattern := make([]byte, 251*4000) // The byte at each offset is that offset modulo 251.
	for i := range pattern {
		pattern[i] = byte(i % 251)
	}
	budget := new(Budget)
	logs := []*Log{NewLog(budget), NewLog(budget), NewLog(budget)}
	for range 1500 {
		log := logs[random.IntN(len(logs))]
		if log.Size() > keptStart && random.IntN(20) == 0 {
			log.SkipTo(log.Size() + random.Int64N(1000))
		}
		added := pattern[log.Size()%251:][:1+random.IntN(200_000)]
		log.Append(added)
		from := random.Int64N(log.Size())
		for _, piece := range []Piece{log.Read(from, 100_000), log.ReadLast(from, 100_000)} {
			if piece.At < from || len(piece.Data) == 0 || !bytes.HasPrefix(pattern[piece.At%251:], piece.Data) {
				t.Fatalf("from %d, %d wrong bytes at %d", from, len(piece.Data), piece.At)
			}
		}
		if log.Missing(0, keptStart) > 0 || log.Missing(log.Size()-int64(min(len(added), chunkSize)), log.Size()) > 0 {
			t.Fatal("the start or the end is gone")
		}
		if used := budget.used.Load(); used > BudgetSize+int64(len(logs))*minKept {
			t.Fatalf("the logs hold %d bytes", used)
		}
	}
	for _, log := range logs {
		log.Release()
	}
	if budget.used.Load() != 0 {
		t.Errorf("%d bytes are still counted", budget.used.Load())
	}
}

func TestCleanLine(t *testing.T) {
	for raw, want := range map[string]string{
		"plain\ttext\r\n": "plain\ttext", "hello\rab": "abllo", "hello\r\x1b[Kab": "ab", "100%\x1b[2K\x1b[1Gdone": "done",
		"ab\b\bc": "cb", "\x1b[1;31mred\x1b[m": "red", "\x1b]52;c;c2VjcmV0\x07x": "x", "abc\x1b[2D\x1b[P": "ac", "a\x00b": "a␀b",
		"語\r字": "字", "half\x1b[": "half", "\x1b[999999999Cx": strings.Repeat(" ", maxColumn) + "x",
	} {
		if got := CleanLine([]byte(raw)); got != want {
			t.Errorf("%q gave %q, want %q", raw, got, want)
		}
	}
}

func TestRenderAccountsForEveryByte(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		var text strings.Builder
		for range random.IntN(200) {
			text.WriteString(strings.Repeat([]string{"a", "é", "語"}[random.IntN(3)], random.IntN(1<<random.IntN(13))) + "\n")
		}
		whole, budget := text.String(), 200+random.IntN(8000)
		log := logOf([]byte(whole))
		got := Render(log, 0, budget, false)
		if len(got.Start)+len(got.End) > budget || int(got.Left)+len(got.Start)+len(got.End) != len(whole) || (got.Left == 0) != (len(whole) <= budget) ||
			!strings.HasPrefix(whole, got.Start) || !strings.HasSuffix(whole, got.End) || got.NotText > 0 {
			t.Fatalf("%d bytes in %d gave %d + %d left out + %d", len(whole), budget, len(got.Start), got.Left, len(got.End))
		}
		var paged strings.Builder
		for from := int64(0); from < log.Size(); from = got.Next {
			got = RenderFrom(log.Read(from, 8*budget), log.Size(), budget)
			paged.WriteString(got.Start)
		}
		if paged.String() != whole {
			t.Fatal("paging did not give the whole text")
		}
	}
}

func TestRenderWaitsForTheRestOfACharacter(t *testing.T) {
	log := logOf([]byte("a\xe8\xaa"))
	first := Render(log, 0, 100, true)
	log.Append([]byte("\x9e"))
	if got := first.String() + Render(log, first.Next, 100, true).String(); got != "a語" {
		t.Errorf("got %q", got)
	}
}

func TestGrepShowsContextAndHowToGoOn(t *testing.T) {
	grep := Grep{Pattern: regexp.MustCompile("^hit"), Budget: 60}
	const text = "a\nb\nc\nhit 1\nd\ne\nf\ng\nh\nhit 2\nhit 3\nhit 4"
	for at := range len(text) {
		grep.Add(Piece{At: int64(at), Data: []byte{text[at]}})
	}
	const want = "2- b\n4- c\n6: hit 1\n12- d\n14- e\n--\n18- g\n20- h\n22: hit 2\n[… 2 more lines match; grep with from_byte=28 goes on …]\n"
	if got, matches := grep.Finish(int64(len(text))); got != want || matches != 4 {
		t.Errorf("%d matches:\n%s", matches, got)
	}
}

func FuzzRender(f *testing.F) {
	f.Add([]byte("a\r\x1b[31mb\x1b[K\n\xff\x00\x1b]0;x\x07語\x1b[5Cz"), uint16(20))
	f.Fuzz(func(t *testing.T, raw []byte, budget uint16) {
		got := Render(logOf(raw), 0, int(budget), false)
		text := got.Start + got.End
		if len(text) > int(budget) || !utf8.ValidString(text) || strings.ContainsAny(text, "\x1b\r\b\x00\a") || got.Next != int64(len(raw)) {
			t.Errorf("%q in %d bytes gave %+v", raw, budget, got)
		}
	})
}
