package files

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/files/text"
)

//go:embed file.sh
var fileScript string

const (
	// maxCounted is the largest file whose lines are counted, to number its last ones.
	maxCounted   = 256 << 20
	maxDirectory = 8 << 20 // bytes of one directory's records
)

// An account is a way to single files on a host.
type account interface {
	// peek returns the first bytes of a file, or the entries of a directory.
	peek(ctx context.Context, p string, limit int64, forEdit bool) (*sample, error)
	// tail returns the last n bytes of a file.
	tail(ctx context.Context, p string, size, n int64) ([]byte, error)
	// excerpt gives show the lines that q needs of a file too large to fetch,
	// and sets q.From to the number of the first.
	excerpt(ctx context.Context, p string, size int64, q *text.Query, show func(text.Excerpt) error) error
	// save replaces a file, unless it differs from the sample was. A nil mode keeps the file's.
	save(ctx context.Context, p string, content []byte, mode *fs.FileMode, was *sample) (created bool, err error)
}

type sample struct {
	entry
	data     []byte
	children []entry
	partial  bool   // there are more children
	sum      string // the host's checksum of data
}

// A File is a path on a host, as a tool names it.
type File struct {
	Target sshpool.Target
	Path   string
	Sudo   bool
}

// with gives use the account that the host allows, and names the file in any error.
func (f File) with(ctx context.Context, use func(a account, p string) error) error {
	p, err := remotePath(f.Target, f.Path)
	if err != nil {
		return err
	}
	err = use(shellAccount{f.Target.Remote, f.Sudo}, p)
	if needsSFTP(err) && f.Sudo {
		return fmt.Errorf("sudo needs a POSIX shell and its usual tools: %w", err)
	} else if needsSFTP(err) {
		err = withSFTP(ctx, f.Target.Remote, func(d *diskSide) error { return use(sftpAccount{d}, d.disk.(*sftpDisk).absolute(p)) })
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission) && !f.Sudo && !isLinkError(err):
		return fmt.Errorf("%w; set sudo if the account may use it", failure(f.Path, err))
	}
	return failure(f.Path, err)
}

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

func flag(set bool) string {
	if set {
		return "yes"
	}
	return ""
}

func (a shellAccount) peek(ctx context.Context, p string, limit int64, forEdit bool) (*sample, error) {
	out, err := a.run(ctx, call("peek", p, limit, flag(forEdit), maxDirectory), nil, true, max(limit, maxDirectory)+maxPath)
	if err != nil {
		return nil, err
	}
	s := &sample{}
	if s.sum, err = readThrough(out, "\n"); err != nil {
		return nil, err
	}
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
	s.data = data.Bytes()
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
	out, err := a.run(ctx, call("excerpt", p, q.From, limit, flag(size <= maxCounted), pattern, flag(q.Holes)), nil, true, limit+100)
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
	bits, sum := "", ""
	if mode != nil {
		bits = fmt.Sprintf("%04o", octal(*mode))
	}
	if was != nil {
		sum = was.sum
	}
	out, err := a.run(ctx, call("save", p, len(content), bits, sum, newStage()), content, was == nil, 100)
	if errors.Is(err, sshpool.ErrLost) {
		return false, fmt.Errorf("the file is wholly old or wholly new, so read it to learn which: %w", err)
	} else if err != nil {
		return false, err
	}
	outcome, _ := out.ReadString('\n')
	return outcome == "created\n", nil
}
