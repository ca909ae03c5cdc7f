package files

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/sshmcp/sshmcp/sshpool/files/text"
	"github.com/sshmcp/sshmcp/sshpool/output"
)

const (
	// firstLook is how much of a file the first round trip fetches.
	firstLook = 128 << 10
	// maxFetched is the largest file that is fetched whole to be searched here.
	maxFetched = 1 << 20
	maxPicture = 3 << 20
)

// A View is what reading a path shows.
type View struct {
	Text    string
	Picture []byte
	MIME    string // of the picture
}

// Read shows the lines of a file that q selects, a directory's entries, or a picture.
func (f File) Read(ctx context.Context, q text.Query) (view View, err error) {
	if q.From == 0 {
		q.From = 1
	}
	err = f.with(ctx, func(a account, p string) error {
		view, err = read(ctx, a, p, q)
		return err
	})
	return view, err
}

func read(ctx context.Context, a account, p string, q text.Query) (View, error) {
	s, err := a.peek(ctx, p, int64(max(firstLook, 4*q.Budget)), false)
	switch {
	case err != nil:
		return View{}, err
	case s.mode.IsDir():
		return View{Text: showDirectory(s, q)}, nil
	case !s.mode.IsRegular():
		return View{}, errSpecial
	}
	telling, err := tellingBytes(ctx, a, p, s)
	if err != nil {
		return View{}, err
	}
	enc, isText := text.Detect(telling)
	switch mime := http.DetectContentType(s.data); {
	// The first bytes of a GIF are letters that a text may start with too.
	case mime == "image/png" || mime == "image/jpeg" || mime == "image/webp" || mime == "image/gif" && !isText:
		return showPicture(ctx, a, p, s, mime)
	case !isText:
		return View{Text: fmt.Sprintf("[binary file: %s, %s; fetch it with sftp_download, or look into it with ssh_exec (strings, od, zcat)]\n",
			binaryType(s.data, mime), size(s.size))}, nil
	}
	q.Holes = !enc.Wide && bytes.IndexByte(telling, 0) >= 0
	shown, err := showText(ctx, a, p, s, enc, q)
	return View{Text: shown}, err
}

// tellingBytes returns those from which a file's encoding is told.
func tellingBytes(ctx context.Context, a account, p string, s *sample) ([]byte, error) {
	if !s.partial {
		return s.data, nil
	}
	start := output.WholeRunes(s.data)
	if len(bytes.TrimLeft(start, "\x00")) >= text.Telling {
		return start, nil
	}
	// A log that was truncated under its writer has its text after the hole.
	end, err := a.tail(ctx, p, s.size, text.Telling)
	return slices.Concat(start, end), err
}

func showPicture(ctx context.Context, a account, p string, s *sample, mime string) (_ View, err error) {
	if s.size <= maxPicture && s.partial {
		if s, err = a.peek(ctx, p, maxPicture, false); err != nil {
			return View{}, err
		}
	}
	if s.partial || s.size > maxPicture {
		return View{Text: fmt.Sprintf("[%s, %s: over the %d MiB that can be shown; scale it down, or download it]\n", mime, size(s.size), maxPicture>>20)}, nil
	}
	return View{Text: fmt.Sprintf("[%s, %s]\n", mime, size(s.size)), Picture: s.data, MIME: mime}, nil
}

func showText(ctx context.Context, a account, p string, s *sample, enc text.Encoding, q text.Query) (shown string, err error) {
	startSuffices := q.From == 1 && q.Grep == nil && !q.Holes
	switch {
	case startSuffices || !s.partial:
	case enc.Wide && s.size > text.MaxEdit:
		return "", fmt.Errorf("only the start of a %s file over %d MiB can be read; download it", enc.Name, text.MaxEdit>>20)
	case enc.Wide || s.size > 0 && s.size <= maxFetched:
		if s, err = a.peek(ctx, p, text.MaxEdit, false); err != nil {
			return "", err
		}
	}

	var decoder transform.Transformer = enc.NewDecoder()
	notes := ""
	if enc.Name != "" {
		notes = fmt.Sprintf("[read as %s]\n", enc.Name)
	}
	if q.Holes {
		decoder, notes = transform.Chain(decoder, withoutNULs), notes+"[NUL bytes are left out]\n"
	}
	start, _, _ := transform.Bytes(decoder, s.data)
	if startSuffices || !s.partial {
		x := text.Whole(start, &q)
		x.Partial = s.partial
		shown, err = q.Show(x)
	} else {
		err = a.excerpt(ctx, p, s.size, &q, func(x text.Excerpt) (err error) {
			x.Reader = transform.NewReader(x.Reader, decoder)
			shown, err = q.Show(x)
			return err
		})
	}
	return shown + notes + text.LineEnds(start), err
}

var withoutNULs = runes.Remove(runes.Predicate(func(r rune) bool { return r == 0 }))

func binaryType(data []byte, mime string) string {
	if bytes.HasPrefix(data, []byte("\x7fELF")) {
		return "ELF executable or library"
	}
	return mime
}

// showDirectory pages and searches entries as the lines of a file are.
func showDirectory(s *sample, q text.Query) string {
	if len(s.children) == 0 {
		return "[the directory is empty]\n"
	}
	slices.SortFunc(s.children, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	var lines bytes.Buffer
	for _, e := range s.children {
		name := display(e.name)
		switch {
		case e.mode.IsDir():
			name += "/"
		case e.link != "":
			name += " -> " + display(e.link)
		case e.mode.Type() == fs.ModeSymlink:
			name += "@"
		}
		fmt.Fprintf(&lines, "%04o %10d %s %s\n", octal(e.mode), e.size, e.mtime.UTC().Format("2006-01-02 15:04Z"), name)
	}
	x := text.Whole(lines.Bytes(), &q)
	listing, _ := q.Show(x)
	if s.partial {
		listing += fmt.Sprintf("[only %d of its entries were listed; search the rest with find]\n", len(s.children))
	}
	return listing
}
