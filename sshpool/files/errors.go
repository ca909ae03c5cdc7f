package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool"
)

var (
	errNotExist  = errors.New("no such file or directory")
	errIsDir     = errors.New("is a directory")
	errNotDir    = errors.New("not a directory")
	errFull      = errors.New("no space left on device: the disk is full")
	errSpecial   = errors.New("it is not a regular file, but a device, a pipe or a socket")
	errChanged   = errors.New("it changed while it was read; try again, or copy it aside first")
	errOvertaken = errors.New("it was changed by something else during the edit, and is left as that made it; read it again")
	errUnfit     = errors.New("the host lacks find, xargs, stat, dd, head -c or md5sum")
)

// A linkError is a failure of the way to the host, rather than of one file.
type linkError struct{ error }

func (e linkError) Unwrap() error { return e.error }

func isLinkError(err error) bool {
	_, ok := errors.AsType[linkError](err)
	return ok
}

// onlyLinkError drops an error that concerns one path, which the caller has recorded.
func onlyLinkError(err error) error {
	if isLinkError(err) {
		return err
	}
	return nil
}

// complaint finds the cause in what a host's tools printed.
func complaint(stderr string) error {
	lower := strings.ToLower(stderr)
	if !strings.Contains(lower, "content is kept") {
		for _, known := range []error{
			errFull, errNotExist, fs.ErrPermission, errIsDir, errNotDir, errors.New("read-only file system"),
			errors.New("disk quota exceeded"), errors.New("operation not permitted"), errors.New("file name too long"),
		} {
			if phrase, _, _ := strings.Cut(known.Error(), ":"); strings.Contains(lower, phrase) {
				return known
			}
		}
	}
	if stderr = strings.TrimSpace(stderr); stderr == "" {
		return errors.New("the host gave no reason")
	}
	return fmt.Errorf("%.500s", strings.Join(strings.Fields(stderr), " "))
}

// failure names p and the cause, without the staging path that the cause may hold.
func failure(p string, err error) error {
	if isLinkError(err) {
		return err
	}
	switch e := err.(type) { //nolint:errorlint // only an outermost path is redundant
	case *fs.PathError:
		return failure(p, e.Err)
	case *os.LinkError:
		return failure(p, e.Err)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = errNotExist
	}
	return fmt.Errorf("%s: %w", display(p), err)
}

func needsSFTP(err error) bool { return errors.Is(err, sshpool.ErrNoShell) || errors.Is(err, errUnfit) }
