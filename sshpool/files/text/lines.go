package text

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

const (
	maxSearched = 1 << 20 // bytes of one line
	maxMatch    = 2000    // bytes shown of a matching line
)

// A Query selects lines.
type Query struct {
	From   int // the first line; negative counts from the end
	Limit  int // 0 for as many as fit
	Grep   *regexp.Regexp
	Budget int // bytes in the reply
	// Holes says that the text has runs of NULs, which its source is to leave out.
	Holes bool
}

// An Excerpt is a file's lines from some line on.
type Excerpt struct {
	io.Reader
	// First is the number of the first line. It is negative, and counts from the
	// end, when the lines before it were too many to count.
	First int
	// Matched says that the lines are the output of grep -n.
	Matched bool
	// Partial says that the file goes on past the end of the reader.
	Partial bool
}

// Whole returns the excerpt of a complete text, and makes q.From positive.
func Whole(data []byte, q *Query) Excerpt {
	if q.From < 0 {
		q.From = max(1, CountLines(data)+q.From+1)
	}
	return Excerpt{Reader: bytes.NewReader(data), First: 1}
}

// CountLines counts a last line that has no newline too.
func CountLines(data []byte) int {
	n := bytes.Count(data, []byte("\n"))
	if len(data) > 0 && data[len(data)-1] != '\n' {
		n++
	}
	return n
}

// Show numbers the lines that q selects, and says how to go on if there are more.
func (q Query) Show(x Excerpt) (string, error) {
	var out strings.Builder
	r := bufio.NewReaderSize(x, max(q.Budget, 64<<10))
	shown, number := 0, x.First-1
	var line []byte
	for {
		var err error
		if line, err = readLine(r, line[:0], max(q.Budget, maxSearched)); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return "", err
		}
		number++
		content := line
		if x.Matched {
			digits, rest, ok := bytes.Cut(line, []byte(":"))
			n, err := strconv.Atoi(string(digits))
			if !ok || err != nil {
				continue
			}
			number, content = x.First-1+n, rest
		}
		if number < q.From || q.Grep != nil && !x.Matched && !q.Grep.Match(content) {
			continue
		}
		row := q.row(number, content)
		if shown > 0 && (shown == q.Limit || out.Len()+len(row) > q.Budget) {
			return out.String() + goOn(number), nil
		}
		out.WriteString(row)
		shown++
	}
	switch {
	case shown > 0 && x.Partial:
		return out.String() + goOn(number+1), nil
	case shown > 0:
		return out.String(), nil
	case q.Grep != nil:
		return "[no line matches]\n", nil
	case q.From > 1:
		return fmt.Sprintf("[the file ends before line %d; offset=-20 shows its end]\n", q.From), nil
	}
	return "[the file is empty]\n", nil
}

func goOn(offset int) string { return fmt.Sprintf("[more follows: go on with offset=%d]\n", offset) }

func (q Query) row(number int, line []byte) string {
	if number == 1 {
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
	}
	room, note := q.Budget, ""
	if q.Grep != nil {
		room = min(room, maxMatch)
	}
	if len(line) > room {
		note = " [line cut: ssh_exec with cut -b shows other parts]"
		if q.Grep != nil {
			if at := q.Grep.FindIndex(line); at != nil && at[1] > room {
				line = append([]byte("…"), line[max(0, at[0]-room/2):]...)
			}
		}
		line = line[:min(room, len(line))]
	}
	return fmt.Sprintf("%6d\t%s%s\n", number, bytes.ToValidUTF8(line, []byte("\ufffd")), note)
}

// readLine appends a line to buf without its end, and drops what is past limit.
func readLine(r *bufio.Reader, buf []byte, limit int) ([]byte, error) {
	for {
		part, more, err := r.ReadLine()
		if len(buf) <= limit {
			buf = append(buf, part...)
		}
		if errors.Is(err, io.EOF) && len(buf) > 0 {
			return buf, nil
		}
		if !more {
			return buf, err
		}
	}
}
