package text

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
)

func TestEdit(t *testing.T) {
	for _, c := range []struct{ name, content, old, new, want, says string }{
		{"plain", "a\nb\nc", "b", "x", "a\nx\nc", "-b\n+x\n"},
		{"CRLF", "a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n", "CRLF"},
		{"CRLF spelled out", "a\r\nb\r\n", "a\r\nb", "a\r\nx", "a\r\nx\r\n", "1 replacement"},
		{"byte order mark", "\ufeffa\n", "a", "é", "\ufeffé\n", ""},
		{"Latin-1", "caf\xe9\nx\n", "café", "thé", "th\xe9\nx\n", "+thé"},
		{"stray byte", "é\xff\nx\n", "x", "ü", "é\xff\nü\n", ""},
		{"UTF-16", "\xff\xfea\x00\n\x00", "a", "bc", "\xff\xfeb\x00c\x00\n\x00", ""},
		{"mixed line ends", "a\r\nb\nc\n", "a\nb", "x", "", "line ends"},
		{"tabs", "x\n\tif a {\n", "    if a {", "y", "", "line 2 on differs from it only in white space"},
		{"twice", "a\nb\na\n", "a", "x", "", "2 matches, starting with lines 1, 3"},
		{"overlapping", "aaa", "aa", "x", "", "2 overlapping matches, starting with line 1;"},
		{"absent", "a\n", "z", "x", "", "not found"},
		{"empty", "a\n", "", "x", "", "empty"},
		{"binary", "a\x00", "a", "x", "", "binary"},
		{"beyond Latin-1", "caf\xe9\n", "caf", "日", "", "Latin-1"},
		{"broken UTF-16", "\xff\xfea\x00\x00\xd8", "a", "b", "", "not valid"},
	} {
		result, err := Edit{Old: c.old, New: c.new}.Apply("f", []byte(c.content))
		got, report := result.Content, result.Summary+"\n"+result.Diff
		if err != nil {
			report = err.Error()
		}
		if string(got) != c.want || !strings.Contains(report, c.says) {
			t.Errorf("%s: got %q and %q, want %q and %q", c.name, got, report, c.want, c.says)
		}
	}
}

func TestDiffOfWindowsIsThatOfTheWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		pieces := []string{"KEY\n"}
		for range random.IntN(60) {
			pieces = append(pieces, []string{"a\n", "b\n", "\n", "c", "d\n", "e\n", "KEY\n"}[random.IntN(7)])
		}
		content := strings.Join(pieces, "")
		e := Edit{Old: "KEY", New: []string{"x", "x\ny", ""}[random.IntN(3)]}
		var changes []udiff.Edit
		for _, at := range positions(content, e.Old, len(e.Old), maxHunks) {
			changes = append(changes, udiff.Edit{Start: at, End: at + len(e.Old), New: e.New})
		}
		want, _ := udiff.ToUnified("f", "f", content, changes, udiff.DefaultContextLines)
		if got, err := e.diff("f", content); got != want {
			t.Fatalf("%q: got %v and\n%s\nwant\n%s", content, err, got, want)
		}
	}
}

func FuzzEditChangesOnlyItsMatch(f *testing.F) {
	f.Add([]byte("one\ntwo\none\n"), "one", "1\n")
	f.Add([]byte("\xe9a\xff"), "a", "")
	f.Fuzz(func(t *testing.T, data []byte, old, replacement string) {
		result, err := Edit{Old: old, New: replacement, All: true}.Apply("f", data)
		if enc, _ := Detect(data); err != nil || enc.Name != "" || bytes.Contains(data, []byte("\r\n")) {
			return
		}
		if want := bytes.ReplaceAll(data, []byte(old), []byte(replacement)); !bytes.Equal(result.Content, want) {
			t.Errorf("got %q, want %q", result.Content, want)
		}
	})
}

func TestFollowingOffsetsShowsEachLineOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	next := regexp.MustCompile(`\[more follows: go on with offset=(\d+)\]\n$`)
	for range 100 {
		var content, want, got strings.Builder
		grep := []*regexp.Regexp{nil, regexp.MustCompile("^xx")}[random.IntN(2)]
		for number := range 1 + random.IntN(60) {
			line := strings.Repeat("x", 2*random.IntN(30))
			if number == 0 {
				line = "xx"
			}
			content.WriteString(line + []string{"\n", "\r\n"}[random.IntN(2)])
			if grep == nil || grep.MatchString(line) {
				fmt.Fprintf(&want, "%6d\t%s\n", number+1, line)
			}
		}
		q := Query{From: 1, Limit: random.IntN(8), Budget: 100 + random.IntN(400), Grep: grep}
		for more := true; more; {
			page, err := q.Show(Excerpt{Reader: strings.NewReader(content.String()), First: 1})
			if err != nil {
				t.Fatal(err)
			}
			match := next.FindStringSubmatch(page)
			if more = match != nil; more {
				_, _ = fmt.Sscan(match[1], &q.From)
			}
			if page = next.ReplaceAllString(page, ""); len(page) > q.Budget {
				t.Fatalf("%d bytes in a budget of %d", len(page), q.Budget)
			}
			got.WriteString(page)
		}
		if got.String() != want.String() {
			t.Fatalf("got\n%s\nwant\n%s", &got, &want)
		}
	}
}

func FuzzShowIsBounded(f *testing.F) {
	f.Add([]byte("12:a\n13:"+strings.Repeat("b", 500)), 1, true)
	f.Fuzz(func(t *testing.T, data []byte, from int, matched bool) {
		q := Query{From: from, Budget: 100}
		x := Whole(data, &q)
		x.Matched = matched
		if page, err := q.Show(x); err != nil || len(page) > 3*q.Budget+150 {
			t.Errorf("%d bytes, %v", len(page), err)
		}
	})
}
