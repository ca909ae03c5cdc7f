package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/files/text"
)

// An account is a way to single files on a host.
type account interface {
	// peek returns the entries of a directory, or a file's first limit bytes and one
	// more. With whole, it fetches nothing of a file that is known to have more.
	peek(ctx context.Context, p string, limit int64, whole bool) (*sample, error)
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
	partial  bool // there is more data, or there are more children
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
		err = withSFTP(ctx, f.Target.Remote, func(d *sftpDisk) error { return use(sftpAccount{d.side(), d}, d.absolute(p)) })
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission) && !f.Sudo && !isLinkError(err):
		return fmt.Errorf("%w; set sudo if the account may use it", failure(f.Path, err))
	}
	return failure(f.Path, err)
}
