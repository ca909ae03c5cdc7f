package files

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
)

// Small files cross as tar archives, which cost one round trip for many. That is
// only a short cut: a file that an archive does not deliver goes by itself.

var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
	return w
}}

// archive returns the request that extracts what fill writes.
func (s *shellSide) archive(sizeHint int, fill func(*tar.Writer) error) (request, error) {
	packed := bytes.NewBuffer(make([]byte, 0, sizeHint))
	w := tar.NewWriter(packed)
	finish, flag := w.Close, ""
	if s.gzip {
		z := compressors.Get().(*gzip.Writer)
		defer compressors.Put(z)
		z.Reset(packed)
		w, flag = tar.NewWriter(z), "z"
		finish = func() error { return errors.Join(w.Close(), z.Close()) }
	}
	err := errors.Join(fill(w), finish())
	return request{script: call("unpack", packed.Len(), flag), input: func(w io.Writer) error {
		_, err := packed.WriteTo(w)
		return err
	}}, err
}

func (s *shellSide) header(p string, e entry) *tar.Header {
	h := &tar.Header{Name: "." + p, Mode: int64(octal(e.mode)), ModTime: e.mtime, Format: tar.FormatGNU}
	if s.gnu {
		// Only this format has fractions of a second, but other tars want its names in UTF-8.
		h.Format = tar.FormatPAX
	}
	switch e.mode.Type() {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		h.Typeflag, h.Linkname = tar.TypeSymlink, e.link
	default:
		h.Typeflag, h.Size = tar.TypeReg, e.size
	}
	return h
}

// copyArchive stages small files, and returns those that arrived. One side is a shell.
func copyArchive(ctx context.Context, src, dst side, items []*item) ([]*item, error) {
	if host, ok := dst.(*shellSide); ok {
		return host.send(ctx, src, items)
	}
	return src.(*shellSide).fetch(ctx, dst.(*diskSide), items)
}

// send packs the files of src for the host.
func (s *shellSide) send(ctx context.Context, src side, items []*item) (sent []*item, err error) {
	sizeHint := 0
	for _, it := range items {
		sizeHint += int(it.size) + 256
	}
	req, err := s.archive(sizeHint, func(w *tar.Writer) error {
		var content bytes.Buffer
		for _, it := range items {
			content.Reset()
			if src.read(ctx, it.from, span{size: it.size}, func(r io.Reader) error { return copyExactly(&content, r, it.size) }) != nil {
				continue
			}
			if err := w.WriteHeader(s.header(it.staged, it.entry)); err != nil {
				return err
			}
			if _, err := content.WriteTo(w); err != nil {
				return err
			}
			sent = append(sent, it)
		}
		return nil
	})
	if err == nil {
		// A tar that was cut off could fill the staging directory again after its removal.
		ctx, release := linger(ctx)
		defer release()
		err = ask(ctx, s.remote, req)
	}
	if err != nil {
		return nil, err
	}
	return sent, nil
}

// fetch has the host pack its files for dst.
func (s *shellSide) fetch(ctx context.Context, dst *diskSide, items []*item) (fetched []*item, err error) {
	dir, names := relative(sources(items))
	wanted := make(map[string]*item, len(items))
	for i, it := range items {
		wanted[names[i]] = it
	}
	err = ask(ctx, s.remote, request{script: call("within", dir) + call(" tar -cf -", names), receive: func(r io.Reader) (err error) {
		fetched, err = extract(r, wanted, dst.put)
		return err
	}})
	if err != nil {
		// A tar that cannot read a file pads it with zeros, so nothing of it can be trusted.
		return nil, err
	}
	return fetched, nil
}

// extract gives store each wanted file that r holds at its listed size. A name
// in the archive only ever selects among wanted, and is never used as a path.
func extract(r io.Reader, wanted map[string]*item, store func(*item, io.Reader) error) (stored []*item, err error) {
	archive := tar.NewReader(r)
	for range len(wanted) {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		it := wanted[h.Name]
		if it == nil || h.Size > it.size {
			return nil, errors.New("the host sent a file that was not asked for")
		}
		delete(wanted, h.Name)
		if h.Typeflag == tar.TypeReg && h.Size == it.size && store(it, archive) == nil {
			stored = append(stored, it)
		}
	}
	return stored, nil
}
