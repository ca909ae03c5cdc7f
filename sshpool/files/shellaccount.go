package files

import (
	"bufio"
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/files/text"
)

const (
	// maxCounted is the largest file whose lines are counted, to number its last ones.
	maxCounted   = 256 << 20
	maxDirectory = 8 << 20 // bytes of one directory's records
	// minShared bytes take about as long to send as a process on the host takes to copy them.
	minShared = 32 << 10
)

// A shellAccount runs file.sh on a resident shell.
type shellAccount struct {
	remote *sshpool.Remote
	sudo   bool
}

func (a shellAccount) run(ctx context.Context, command string, stdin []byte, repeatable bool, limit int64) (*bufio.Reader, error) {
	out := &cappedBuffer{room: limit}
	result, err := a.remote.Run(ctx, sshpool.Script{
		Text: commonScript + fileScript + command, Stdin: stdin, Sudo: a.sudo, Repeatable: repeatable, Stdout: out,
	})
	switch {
	case err != nil:
		return nil, linkError{err}
	case result.Code == codeUnfit:
		return nil, linkError{errUnfit}
	case result.Code == codeOvertaken:
		return nil, errOvertaken
	// grep gives up on some patterns in the middle of a pipeline, which hides its code.
	case result.Code != 0 || bytes.Contains(result.Stderr, []byte("exceeded PCRE")):
		return nil, complaint(string(result.Stderr))
	}
	return bufio.NewReader(&out.kept), nil
}

// A cappedBuffer drops what a host sends beyond what was asked of it.
type cappedBuffer struct {
	kept bytes.Buffer
	room int64
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	b.kept.Write(p[:min(int64(len(p)), b.room-int64(b.kept.Len()))])
	return len(p), nil
}

func (a shellAccount) peek(ctx context.Context, p string, limit int64, whole bool) (*sample, error) {
	out, err := a.run(ctx, call("peek", p, limit+1, whole, maxDirectory), nil, true, max(limit, maxDirectory)+maxPath)
	if err != nil {
		return nil, err
	}
	s := &sample{}
	record, err := readThrough(out, "//\n")
	if err != nil {
		return nil, err
	}
	if s.entry, err = parseRecord(record); err != nil {
		return nil, err
	}
	if s.mode.IsDir() {
		s.children, err = readRecords(out)
		for i := range s.children {
			s.children[i].name = strings.TrimPrefix(s.children[i].name, "./")
		}
		s.partial = err != nil
		return s, nil
	}
	data := bytes.NewBuffer(make([]byte, 0, min(s.size, limit)))
	_, err = out.WriteTo(data)
	s.data, s.partial = data.Bytes(), int64(data.Len()) > limit
	return s, err
}

func (a shellAccount) tail(ctx context.Context, p string, _, n int64) ([]byte, error) {
	out, err := a.run(ctx, call("ending", p, n), nil, true, n)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(out)
}

func (a shellAccount) excerpt(ctx context.Context, p string, size int64, q *text.Query, show func(text.Excerpt) error) error {
	pattern := ""
	if q.Grep != nil {
		pattern = strings.TrimPrefix(q.Grep.String(), "(?m)") // to grep, each line stands alone anyway
	}
	// More than fits is fetched, so a line that this cuts short is never shown as whole.
	limit := int64(4*q.Budget + 16<<10)
	out, err := a.run(ctx, call("excerpt", p, q.From, limit, size <= maxCounted, pattern, q.Holes), nil, true, limit+100)
	if err != nil {
		return err
	}
	first, _ := readThrough(out, "\n")
	lines, _ := io.ReadAll(out)
	if q.From, err = strconv.Atoi(first); err != nil {
		return fmt.Errorf("the host answered %.80q in place of a line number", first)
	}
	return show(text.Excerpt{Reader: bytes.NewReader(lines), First: q.From, Matched: q.Grep != nil, Partial: int64(len(lines)) >= limit})
}

func (a shellAccount) save(ctx context.Context, p string, content []byte, mode *fs.FileMode, was *sample) (bool, error) {
	var bits, oldSum, newSum string
	var head, tail int
	if mode != nil {
		bits = fmt.Sprintf("%04o", octal(*mode))
	}
	if was != nil {
		oldSum = fmt.Sprintf("%x", md5.Sum(was.data))
		if head, tail = sharedEnds(was.data, content); head+tail > 0 {
			newSum = fmt.Sprintf("%x", md5.Sum(content))
		}
	}
	command := call("save", p, len(content), bits, newStage(), head, tail, oldSum, newSum)
	out, err := a.run(ctx, command, content[head:len(content)-tail], was == nil, 100)
	if errors.Is(err, sshpool.ErrLost) {
		return false, fmt.Errorf("the file is wholly old or wholly new, so read it to learn which: %w", err)
	} else if err != nil {
		return false, err
	}
	outcome, _ := out.ReadString('\n')
	return outcome == "created\n", nil
}

// sharedEnds returns how many first and last bytes of a new file are worth taking from the old one.
func sharedEnds(old, next []byte) (head, tail int) {
	shorter := min(len(old), len(next))
	for head < shorter && old[head] == next[head] {
		head++
	}
	if head < minShared {
		head = 0
	}
	for head+tail < shorter && old[len(old)-1-tail] == next[len(next)-1-tail] {
		tail++
	}
	if tail < minShared {
		tail = 0
	}
	return head, tail
}
