package text

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxEdit is the size of the largest file that is edited or written.
const MaxEdit = 16 << 20

// An Edit replaces Old by New.
type Edit struct {
	Old, New string
	All      bool
}

// Edited is the outcome of an Edit.
type Edited struct {
	Content       []byte
	Summary, Diff string
}

// Apply changes no byte outside a match. The name is for the diff.
func (e Edit) Apply(name string, data []byte) (Edited, error) {
	enc, isText := Detect(data)
	if !isText {
		return Edited{}, errors.New("it is a binary file; replace it with sftp_upload")
	}
	// Unlike Bytes, String makes no copy of what it leaves as it is.
	content, _ := enc.NewDecoder().String(string(data))
	if again, _ := enc.NewEncoder().String(content); again != string(data) {
		return Edited{}, fmt.Errorf("it is not valid %s, so an edit would change other bytes too", enc.Name)
	}
	note := ""
	// A read does not show carriage returns, so the caller cannot be asked for them.
	if n := strings.Count(content, "\r\n"); n > 0 && n == strings.Count(content, "\n") && !strings.Contains(e.Old, "\r") {
		e.Old, e.New, note = toCRLF.Replace(e.Old), toCRLF.Replace(e.New), ", keeping its CRLF line ends"
	}
	count, err := e.matches(content)
	if err != nil {
		return Edited{}, err
	}
	if len(content)+count*(len(e.New)-len(e.Old)) > MaxEdit {
		return Edited{}, fmt.Errorf("the result would be over the limit of %d MiB", MaxEdit>>20)
	}
	encoded, err := enc.NewEncoder().String(strings.ReplaceAll(content, e.Old, e.New))
	if err != nil {
		return Edited{}, fmt.Errorf("new_string has characters that the file's encoding, %s, lacks", enc.Name)
	}
	diff, err := e.diff(name, content)
	if count > maxHunks {
		note += fmt.Sprintf("; the diff shows the first %d", maxHunks)
	}
	return Edited{[]byte(encoded), Count(count, "replacement") + note, diff}, err
}

var toCRLF = strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")

// matches counts what is to be replaced, or explains why nothing can be.
func (e Edit) matches(content string) (int, error) {
	switch e.Old {
	case "":
		return 0, errors.New("old_string is empty; to create or replace a file, use ssh_write_file")
	case e.New:
		return 0, errors.New("old_string and new_string are the same")
	}
	// Matches that overlap are as ambiguous as any.
	found := positions(content, e.Old, 1, 10)
	count := strings.Count(content, e.Old)
	switch {
	case len(found) == 0:
		return 0, nearMiss(content, e.Old)
	case len(found) > 1 && !e.All:
		lines := make([]string, len(found))
		for i, at := range found {
			lines[i] = fmt.Sprint(lineAt(content, at))
		}
		kind, where := "matches", "lines"
		if count < len(found) {
			kind = "overlapping matches"
		}
		if lines = slices.Compact(lines); len(lines) == 1 {
			where = "line"
		}
		return 0, fmt.Errorf("old_string has %d %s, starting with %s %s; add surrounding text to make it unique, or set replace_all",
			max(count, len(found)), kind, where, strings.Join(lines, ", "))
	}
	return count, nil
}

func nearMiss(content, old string) error {
	unix, oldUnix := strings.ReplaceAll(content, "\r\n", "\n"), strings.ReplaceAll(old, "\r\n", "\n")
	if at := strings.Index(unix, oldUnix); at >= 0 {
		return fmt.Errorf("old_string was not found: line %d on differs from it only in line ends (CRLF and LF); match them, or edit one line at a time", lineAt(unix, at))
	}
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
	if at := strings.Index(squeeze(content), squeeze(old)); at >= 0 && squeeze(old) != "" {
		number := 0
		for line := range strings.Lines(content) {
			number++
			if at -= len(squeeze(line)); at < 0 {
				return fmt.Errorf("old_string was not found: line %d on differs from it only in white space (tabs, spaces or line breaks); that line is %.200q", number, line)
			}
		}
	}
	return errors.New("old_string was not found; read the file again and copy the text exactly, without the line numbers")
}

// positions returns where the first matches start, at least step bytes apart.
func positions(content, old string, step, limit int) (found []int) {
	for from := 0; len(found) < limit; {
		at := strings.Index(content[from:], old)
		if at < 0 {
			break
		}
		found = append(found, from+at)
		from += at + step
	}
	return found
}

func lineAt(content string, offset int) int { return strings.Count(content[:offset], "\n") + 1 }

// Count returns "1 file" or "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
