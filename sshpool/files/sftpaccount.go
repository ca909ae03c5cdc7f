package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"

	"github.com/sshmcp/sshmcp/sshpool/files/text"
)

// maxTail is how far from the end of a file its last lines are sought over SFTP.
const maxTail = 16 << 20

// An sftpAccount does over SFTP what file.sh does on a shell.
type sftpAccount struct {
	*diskSide
	server *sftpDisk
}

func (a sftpAccount) peek(ctx context.Context, p string, limit int64, whole bool) (*sample, error) {
	// Opening a pipe would stall the whole session, so look first.
	info, err := a.server.Stat(p)
	if err != nil {
		return nil, a.explain(p, err)
	}
	s := &sample{entry: entryOf(info)}
	if s.mode.IsDir() {
		s.children, err = a.readDir(ctx, p, nil)
	} else if s.mode.IsRegular() && (!whole || s.size <= limit) {
		s.data, err = a.slice(ctx, p, span{size: limit + 1})
		s.partial = int64(len(s.data)) > limit
	}
	return s, err
}

func (a sftpAccount) slice(ctx context.Context, p string, at span) (data []byte, err error) {
	err = a.read(ctx, p, at, func(r io.Reader) error {
		data, err = io.ReadAll(io.LimitReader(bufio.NewReaderSize(r, 1<<20), at.size))
		return err
	})
	return data, err
}

func (a sftpAccount) tail(ctx context.Context, p string, size, n int64) ([]byte, error) {
	return a.slice(ctx, p, span{offset: max(0, size-n), size: n})
}

func (a sftpAccount) excerpt(ctx context.Context, p string, size int64, q *text.Query, show func(text.Excerpt) error) error {
	if q.From > 0 {
		return a.read(ctx, p, wholeFile, func(r io.Reader) error {
			return show(text.Excerpt{Reader: bufio.NewReaderSize(io.LimitReader(r, max(size, maxUnsized)), 1<<20), First: 1})
		})
	}
	for length := int64(blockSize); ; length *= 8 {
		at := span{offset: max(0, size-length), size: length}
		if size == 0 {
			at.size = maxTail
		}
		data, err := a.slice(ctx, p, at)
		if err != nil {
			return err
		}
		if at.offset == 0 {
			return show(text.Whole(data, q))
		}
		_, data, _ = bytes.Cut(data, []byte("\n"))
		if lines := text.CountLines(data); lines >= -q.From || length >= maxTail {
			if lines == 0 {
				return errors.New("its last line is too long to show; download the file")
			}
			return show(text.Excerpt{Reader: bytes.NewReader(data), First: -lines})
		}
	}
}

func (a sftpAccount) save(ctx context.Context, p string, content []byte, mode *fs.FileMode, was *sample) (bool, error) {
	at, err := a.locate(ctx, p, "", nil)
	if err != nil {
		return false, err
	}
	stage := path.Join(path.Dir(at.path), newStage())
	finish := &op{kind: opPublish, path: path.Join(stage, path.Base(at.path)), to: at.path, entry: entry{size: int64(len(content))}}
	switch {
	case at.entry == nil:
		err = a.MkdirAll(path.Dir(at.path))
	case at.entry.mode.IsDir():
		err = errIsDir
	case !at.entry.mode.IsRegular():
		err = errSpecial
	default:
		finish.kind, mode = opReplace, cmp.Or(mode, &at.entry.mode)
		// A rename would replace a file that the account may not write.
		err = a.checkWritable(at.path)
	}
	if err == nil {
		err = a.mkdirPrivate(stage)
	}
	if err != nil {
		return false, a.explain(at.path, err)
	}
	defer func() { _ = a.removeAll(ctx, stage, 0) }()
	if err := a.write(ctx, finish.path, span{size: finish.entry.size}, bytes.NewReader(content)); err != nil {
		return false, err
	}
	if mode != nil {
		finish.entry.mode = *mode
		if err := a.do(ctx, &op{kind: opSeal, path: finish.path, entry: finish.entry}); err != nil {
			return false, a.explain(at.path, err)
		}
	}
	if was != nil {
		if now, err := a.slice(ctx, at.path, span{size: int64(len(was.data)) + 1}); err != nil || !bytes.Equal(now, was.data) {
			return false, cmp.Or(err, errOvertaken)
		}
	}
	return at.entry == nil, a.explain(at.path, a.do(ctx, finish))
}
