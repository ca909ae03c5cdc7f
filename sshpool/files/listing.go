package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"time"
)

var errListing = errors.New("the host's listing is malformed")

// readRecords parses what describe in worker.sh prints, up to a NUL in the
// place of a record or the end of r. An entry's name is its path as printed.
func readRecords(r *bufio.Reader) ([]entry, error) {
	var entries []entry
	targets := map[string]string{}
	for {
		if next, err := r.Peek(1); errors.Is(err, io.EOF) || err == nil && next[0] == 0 {
			_, _ = r.Discard(1)
			break
		}
		record, err := readThrough(r, "//\n")
		if err != nil {
			return entries, err
		}
		if len(entries) >= maxEntries || len(targets) >= maxEntries {
			return nil, errTooMany
		}
		if name, ok := strings.CutPrefix(record, "> "); ok {
			target, err := readThrough(r, "\x00")
			if err != nil {
				return entries, err
			}
			targets[name] = strings.TrimSuffix(target, "\n")
			continue
		}
		e, err := parseRecord(record)
		if err != nil {
			return entries, err
		}
		entries = append(entries, e)
	}
	for i := range entries {
		entries[i].link = targets[entries[i].name]
	}
	return entries, nil
}

// readThrough returns what comes before end, and consumes both.
func readThrough(r *bufio.Reader, end string) (string, error) {
	var text []byte
	for len(text) <= 2*maxPath {
		part, err := r.ReadSlice(end[len(end)-1])
		text = append(text, part...)
		if before, ok := bytes.CutSuffix(text, []byte(end)); ok {
			return string(before), nil
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", err
		}
	}
	return "", errListing
}

// parseRecord reads "-rw-r--r-- SIZE SECONDS[.FRACTION] UID:GID NAME".
func parseRecord(record string) (entry, error) {
	fields := strings.SplitN(record, " ", 5)
	if len(fields) < 5 || len(fields[0]) < 10 {
		return entry{}, fmt.Errorf("%w at %.80q", errListing, record)
	}
	valid := true
	number := func(s string) int64 {
		n, err := strconv.ParseInt(s, 10, 64)
		valid = valid && err == nil
		return n
	}
	seconds, fraction, _ := strings.Cut(fields[2], ".")
	uid, gid, _ := strings.Cut(fields[3], ":")
	e := entry{
		name:  fields[4],
		mode:  parseMode(fields[0]),
		size:  number(fields[1]),
		mtime: time.Unix(number(seconds), number((fraction + "000000000")[:9])),
		owner: owner{int(number(uid)), int(number(gid))},
	}
	if !valid || e.size < 0 {
		return entry{}, fmt.Errorf("%w at %.80q", errListing, record)
	}
	return e, nil
}

// parseMode reads a mode as ls shows it.
func parseMode(s string) fs.FileMode {
	var bits uint32
	for i, c := range []byte(s[1:10]) {
		if c != '-' && c != 'S' && c != 'T' {
			bits |= 0o400 >> i
		}
		if strings.IndexByte("sStT", c) >= 0 {
			bits |= 0o4000 >> (i / 3)
		}
	}
	switch s[0] {
	case '-':
		return fromOctal(bits)
	case 'd':
		return fromOctal(bits) | fs.ModeDir
	case 'l':
		return fromOctal(bits) | fs.ModeSymlink
	}
	return fromOctal(bits) | fs.ModeIrregular
}
