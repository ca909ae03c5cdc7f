package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

const (
	maxHunks = 200
	maxAside = 500 // bytes shown on each side of a match
)

var hunkHeader = regexp.MustCompile(`(?m)^@@ -(\d+)(,\d+)? \+(\d+)`)

// diff is a unified diff of the first matches. It is made from windows around
// them, so a long line does not bury the change and a large file costs no more.
func (e Edit) diff(name, content string) (string, error) {
	var out strings.Builder
	fmt.Fprintf(&out, "--- %s\n+++ %[1]s\n", name)
	found := positions(content, e.Old, len(e.Old), maxHunks)
	for i := 0; i < len(found); {
		from, to := window(content, found[i], len(e.Old))
		before, after := "", ""
		if from > 0 && content[from-1] != '\n' {
			before = "…"
		}
		above, gained := lineAt(content, from)-1, i*(strings.Count(e.New, "\n")-strings.Count(e.Old, "\n"))
		var changes []udiff.Edit
		for ; i < len(found); i++ {
			start, end := window(content, found[i], len(e.Old))
			if start > to {
				break
			}
			at := len(before) + found[i] - from
			to, changes = end, append(changes, udiff.Edit{Start: at, End: at + len(e.Old), New: e.New})
		}
		if to < len(content) && content[to-1] != '\n' {
			after = "…\n"
		}
		hunks, err := udiff.ToUnified("", "", before+content[from:to]+after, changes, udiff.DefaultContextLines)
		if err != nil {
			return "", err
		}
		out.WriteString(hunkHeader.ReplaceAllStringFunc(strings.TrimPrefix(hunks, "--- \n+++ \n"), func(header string) string {
			parts := hunkHeader.FindStringSubmatch(header)
			was, _ := strconv.Atoi(parts[1])
			now, _ := strconv.Atoi(parts[3])
			return fmt.Sprintf("@@ -%d%s +%d", above+was, parts[2], above+gained+now)
		}))
	}
	return strings.ToValidUTF8(strings.ReplaceAll(out.String(), "\r\n", "\n"), "\ufffd"), nil
}

// window returns the bounds of a match and its context lines, within maxAside.
func window(content string, at, length int) (from, to int) {
	from, to = at, at+length
	for lines := 0; from > max(0, at-maxAside); from-- {
		if content[from-1] == '\n' {
			if lines++; lines > udiff.DefaultContextLines {
				break
			}
		}
	}
	for lines := 0; to < min(len(content), at+length+maxAside) && lines <= udiff.DefaultContextLines; to++ {
		if content[to] == '\n' {
			lines++
		}
	}
	return from, to
}
