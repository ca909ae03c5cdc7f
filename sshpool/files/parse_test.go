package files

import (
	"archive/tar"
	"bufio"
	"bytes"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sshmcp/sshmcp/sshpool/files/ignore"
	"github.com/sshmcp/sshmcp/sshpool/files/links"
)

const listing = "drwxr-sr-t 4096 10.5 1:2 .//\n" +
	"lrwxrwxrwx 1 11 1:2 ./a\nb//\n> ./a\nb//\n..//\n\n\x00" +
	"drwx------ 4096 12 1:2 ./d//\n-rwSr--r-- 3 13 0:0 ./d/f g//\n"

func TestReadRecords(t *testing.T) {
	got, err := readRecords(bufio.NewReader(strings.NewReader(listing)))
	if err != nil || len(got) != 4 {
		t.Fatal(got, err)
	}
	if octal(got[0].mode) != 0o3755 || !got[0].mtime.Equal(time.Unix(10, 5e8)) || got[0].owner != (owner{1, 2}) ||
		got[1].name != "./a\nb" || got[1].link != "..//\n" || got[3].mode != fs.ModeSetuid|0o644 {
		t.Errorf("%+v", got)
	}
}

// Whatever a host lists, nothing is planned outside the destination or below a link.
func FuzzListing(f *testing.F) {
	f.Add(listing)
	f.Add("-rw-r--r-- 1 1 1:1 ./..//\n-rw-r--r-- 1 1 1:1 ./../x//\n")
	f.Add("lrw-r--r-- 1 1 1:1 ./a//\ndrw-r--r-- 1 1 1:1 ./a//\n-rw-r--r-- 1 1 1:1 ./a/x//\n")
	f.Fuzz(func(t *testing.T, printed string) {
		listed, err := readRecords(bufio.NewReader(strings.NewReader(printed)))
		if err != nil || strings.Contains(printed, stagePrefix) {
			return
		}
		host := &shellSide{dirs: map[string]*listedDir{}}
		host.remember("/src", listed, &prefetch{}, nil)
		rules, _ := ignore.New(nil)
		top := &node{entry: entry{mode: fs.ModeDir}}
		if (&walk{side: host, root: "/src", rules: rules}).run(t.Context(), top) != nil {
			return
		}
		p := &plan{src: place{path: "/src"}, dst: place{path: "/dst"}, report: &Report{}}
		p.build(".", top, nil, 0)
		for i, it := range p.items {
			if !links.Within(it.to, "/dst") {
				t.Errorf("%q is outside", it.to)
			}
			for _, earlier := range p.items[:i] {
				if it.to == earlier.to || !earlier.mode.IsDir() && links.Within(it.to, earlier.to) {
					t.Errorf("%q is written through %q", it.to, earlier.to)
				}
			}
		}
	})
}

// Whatever a host packs, only wanted files are stored, once and at their listed size.
func FuzzArchive(f *testing.F) {
	for _, h := range []tar.Header{
		{Name: "./a", Size: 3}, {Name: "../a", Size: 3}, {Name: "./a", Size: 2},
		{Name: "./a", Typeflag: tar.TypeSymlink, Linkname: "/etc"}, {Name: "./b", Typeflag: tar.TypeLink, Linkname: "./a"},
	} {
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		for range 2 {
			_ = w.WriteHeader(&h)
			_, _ = w.Write(make([]byte, h.Size))
		}
		f.Add(packed.Bytes())
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		wanted := map[string]*item{"./a": {entry: entry{size: 3}}, "./b": {}}
		seen := map[*item]bool{}
		_, _ = extract(bytes.NewReader(packed), wanted, func(it *item, r io.Reader) error {
			n, err := io.Copy(io.Discard, r)
			if seen[it] || err == nil && n != it.size {
				t.Errorf("stored %d bytes of %d; again: %v", n, it.size, seen[it])
			}
			seen[it] = true
			return err
		})
	})
}

func FuzzReplyEndsAtItsMark(f *testing.F) {
	f.Add("MARMARK0 rest", true)
	f.Add(strings.Repeat("M", 40)+"ARK", false)
	f.Fuzz(func(t *testing.T, sent string, trickle bool) {
		var r io.Reader = strings.NewReader(sent)
		if trickle {
			r = iotest.OneByteReader(r)
		}
		buffered := bufio.NewReaderSize(r, 16)
		got, err := io.ReadAll(&replyReader{r: buffered, mark: []byte("MARK")})
		rest, _ := io.ReadAll(buffered)
		before, after, found := strings.Cut(sent, "MARK")
		if found != (err == nil) || found && (string(got) != before || string(rest) != after) {
			t.Errorf("read %q, left %q: %v", got, rest, err)
		}
	})
}
