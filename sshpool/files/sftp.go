package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"

	"github.com/pkg/sftp"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/files/links"
)

const (
	packetSize = 32 << 10 // the most that every server reads or writes at once
	// sftpWidth is how many files or directories are open at once. Requests that open nothing can be more.
	sftpWidth = 64
	// maxSFTPListing bounds the replies that pkg/sftp gathers in memory while it lists.
	maxSFTPListing = 32 << 20
)

// An sftpDisk is a host that has no shell, or none with the tools.
type sftpDisk struct {
	*sftp.Client
	home  string
	meter *meter
}

// A meter counts what a server sends, and ends the session if that passes limit
// while a directory is being listed.
type meter struct {
	io.Reader
	count, limit, listings atomic.Int64
}

var errFlood = errors.New("the server's listing of one directory is too long")

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if m.count.Add(int64(n)) > m.limit.Load() && m.listings.Load() > 0 {
		return 0, errFlood
	}
	return n, err
}

// withSFTP lends use a session. No call of pkg/sftp takes a context, so the end
// of ctx closes the channel under it.
func withSFTP(ctx context.Context, remote *sshpool.Remote, use func(*sftpDisk) error) error {
	stream, parked := remote.Unpark("sftp")
	d, _ := parked.(*sftpDisk)
	if stream == nil {
		var err error
		if stream, err = remote.Subsystem(ctx, "sftp"); errors.Is(err, sshpool.ErrRefused) {
			return linkError{fmt.Errorf("files need a POSIX shell with the usual tools, or SFTP, and the host offers neither: %w", err)}
		} else if err != nil {
			return linkError{err}
		}
	}
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	var err error
	if d == nil {
		d, err = startSFTP(stream)
	}
	if err == nil {
		err = use(d)
	}
	if stop() && !isLinkError(err) {
		stream.Park("sftp", d)
		return err
	}
	_ = stream.Close()
	if d != nil {
		_ = d.Close()
	}
	if err != nil && ctx.Err() != nil {
		return linkError{ctx.Err()}
	}
	return err
}

func startSFTP(stream io.ReadWriteCloser) (*sftpDisk, error) {
	d := &sftpDisk{meter: &meter{Reader: stream}}
	var err error
	if d.Client, err = sftp.NewClientPipe(d.meter, stream, sftp.UseConcurrentWrites(true)); errors.Is(err, sshpool.ErrLost) {
		return nil, linkError{err}
	} else if err != nil {
		return nil, linkError{fmt.Errorf("SFTP did not start, as happens when a start-up file prints something: %w", err)}
	}
	if d.home, err = d.Getwd(); err != nil {
		return d, linkError{d.explain(".", err)}
	}
	return d, nil
}

func (d *sftpDisk) side() *diskSide { return &diskSide{disk: d, width: 4 * sftpWidth} }

func (d *sftpDisk) absolute(p string) string {
	if len(p) > 2 && p[1] == ':' && strings.HasPrefix(d.home[min(2, len(d.home)):], ":") {
		return "/" + strings.ReplaceAll(p, `\`, "/") // as a Windows server spells C:\
	}
	if path.IsAbs(p) {
		return p
	}
	return d.home + "/" + p
}

func (d *sftpDisk) find(p string) (place, error) {
	p, info, err := links.Resolver{Lstat: d.Lstat, Readlink: d.ReadLink, Real: d.RealPath}.Resolve(d.absolute(p))
	at := place{path: p, home: d.home, owner: nobody, coarse: true}
	if info != nil {
		at.entry = new(entryOf(info))
	}
	return at, err
}

func (d *sftpDisk) explain(p string, err error) error {
	switch status, _ := errors.AsType[*sftp.StatusError](err); {
	case err == nil || isLinkError(err):
	case errors.Is(err, errFlood):
		return linkError{errFlood}
	case errors.Is(err, sftp.ErrSSHFxConnectionLost) || errors.Is(err, sshpool.ErrLost) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe):
		return linkError{fmt.Errorf("the SFTP session ended: %w", sshpool.ErrLost)}
	case status != nil && status.FxCode() == sftp.ErrSSHFxFailure:
		// The protocol has no code for a full disk.
		if usage, err := d.StatVFS(path.Dir(p)); err == nil && (usage.Bavail*usage.Frsize < maxPiece || usage.Files > 0 && usage.Favail == 0) {
			return errFull
		}
		return fmt.Errorf("the server refused, as it does when the disk is full or read-only (%w)", err)
	}
	return err
}

func (d *sftpDisk) list(ctx context.Context, dir string) ([]fs.FileInfo, error) {
	d.meter.limit.Store(d.meter.count.Load() + maxSFTPListing)
	d.meter.listings.Add(1)
	defer d.meter.listings.Add(-1)
	return d.ReadDirContext(ctx, dir)
}

func (d *sftpDisk) open(p string, flag int) (file, error) {
	f, err := d.OpenFile(p, flag)
	return &sftpFile{File: f}, err
}

func (d *sftpDisk) mkdirPrivate(p string) error {
	if err := d.Mkdir(p); err != nil {
		if info, statErr := d.Lstat(p); statErr != nil || !info.IsDir() {
			return err
		}
	}
	return d.Chmod(p, 0o700)
}

func (d *sftpDisk) Readlink(p string) (string, error) { return d.ReadLink(p) }

// Chmod takes a server that has no modes, such as an object store, at its word.
func (d *sftpDisk) Chmod(p string, mode fs.FileMode) error {
	err := d.Client.Chmod(p, mode)
	if status, ok := errors.AsType[*sftp.StatusError](err); ok && status.FxCode() == sftp.ErrSSHFxOpUnsupported {
		return nil
	}
	return err
}

func (d *sftpDisk) Rename(from, to string) error {
	if _, ok := d.HasExtension("posix-rename@openssh.com"); ok {
		return d.PosixRename(from, to)
	}
	return d.Client.Rename(from, to)
}

// An sftpFile mends the reads of pkg/sftp, which take a short reply to one of
// several packets for the end of the file.
type sftpFile struct {
	*sftp.File
	started  bool // one packet has been read, which is all of most files
	trickles bool // the server gives short replies, as for /proc, so ask for one packet at a time
}

func (f *sftpFile) Read(p []byte) (int, error) {
	if !f.started || f.trickles {
		p = p[:min(len(p), packetSize)]
	}
	f.started = true
	n, err := f.File.Read(p)
	if err == io.EOF && len(p) > packetSize && n > 0 { //nolint:errorlint // A lost session wraps it.
		f.trickles, err = true, nil
	}
	return n, err
}
