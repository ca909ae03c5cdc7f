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
	limit := int64(max(firstLook, 4*q.Budget))
	s, err := a.peek(ctx, p, limit+1, false)
	switch {
	case err != nil:
		return View{}, err
	case s.mode.IsDir():
		return View{Text: showDirectory(s, q)}, nil
	case !s.mode.IsRegular():
		return View{}, errSpecial
	}
	mime := http.DetectContentType(s.data)
	telling := s.data[:runeBoundary(s.data, limit)]
	if int64(len(s.data)) > limit && len(bytes.TrimLeft(telling, "\x00")) < text.Telling {
		// A log that was truncated under its writer has its text after the hole.
		end, err := a.tail(ctx, p, s.size, text.Telling)
		if err != nil {
			return View{}, err
		}
		telling = slices.Concat(telling, end)
	}
	enc, isText := text.Detect(telling)
	q.Holes = !enc.Wide && bytes.IndexByte(telling, 0) >= 0
	// The first bytes of a GIF are letters that a text may start with too.
	picture := slices.Contains([]string{"image/png", "image/jpeg", "image/webp"}, mime) || mime == "image/gif" && !isText
	opening := q.From == 1 && q.Grep == nil && !q.Holes
	switch {
	case picture && s.size > maxPicture:
		return View{Text: fmt.Sprintf("[%s, %s: over the 3 MiB that can be shown; scale it down, or download it]\n", mime, size(s.size))}, nil
	case !picture && !isText:
		return View{Text: fmt.Sprintf("[binary file: %s, %s; fetch it with sftp_download, or look into it with ssh_exec (strings, od, zcat)]\n",
			binaryType(s.data, mime), size(s.size))}, nil
	case enc.Wide && !opening && s.size > text.MaxEdit:
		return View{}, fmt.Errorf("only the start of a %s file over %d MiB can be read; download it", enc.Name, text.MaxEdit>>20)
	case int64(len(s.data)) > limit && (picture || !opening && (enc.Wide || s.size > 0 && s.size <= maxFetched)):
		limit = text.MaxEdit
		if s, err = a.peek(ctx, p, limit+1, false); err != nil {
			return View{}, err
		}
	}
	if picture {
		return View{Text: fmt.Sprintf("[%s, %s]\n", mime, size(s.size)), Picture: s.data, MIME: mime}, nil
	}

	var view View
	show := func(x text.Excerpt) (err error) {
		if x.Reader = enc.NewDecoder().Reader(x.Reader); q.Holes {
			x.Reader = transform.NewReader(x.Reader, withoutNULs)
		}
		view.Text, err = q.Show(x)
		return err
	}
	decoded, _ := enc.NewDecoder().Bytes(s.data)
	if q.Holes {
		decoded, _, _ = transform.Bytes(withoutNULs, decoded)
	}
	if partial := int64(len(s.data)) > limit; opening || !partial {
		x := text.Whole(decoded, &q)
		x.Partial = partial
		view.Text, err = q.Show(x)
	} else {
		err = a.excerpt(ctx, p, s.size, &q, show)
	}
	if enc.Name != "" {
		view.Text += fmt.Sprintf("[read as %s]\n", enc.Name)
	}
	if q.Holes {
		view.Text += "[NUL bytes are left out]\n"
	}
	view.Text += text.LineEnds(decoded)
	return view, err
}

var withoutNULs = runes.Remove(runes.Predicate(func(r rune) bool { return r == 0 }))

// runeBoundary returns how much of a sample is whole characters, if it was cut at limit.
func runeBoundary(data []byte, limit int64) int {
	n := len(data)
	for int64(len(data)) > limit && n > len(data)-3 && data[n-1] >= 0x80 {
		n--
	}
	return n
}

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
