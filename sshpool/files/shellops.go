package files

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
)

// fewOps is how many links and directories are worth a process each. More go as an archive.
const fewOps = 3

func (s *shellSide) apply(ctx context.Context, ops []*op) error {
	head := len(ops)
	// Not every tar sets the mode of a directory that exists.
	for head > 0 && (ops[head-1].kind == opLink || ops[head-1].kind == opAdjust && s.gnu) {
		head--
	}
	if len(ops)-head > fewOps {
		if unpack, err := s.archiveOf(ops[head:]); err == nil {
			if err := s.run(ctx, ops[:head], unpack); err == nil || isLinkError(err) {
				return err
			}
			ops = ops[head:] // Only one by one does each failure get its name.
		}
	}
	if len(ops) == 0 {
		return nil
	}
	return s.run(ctx, ops, request{script: ":"})
}

// archiveOf returns the request that makes links and adjusts directories with one tar.
func (s *shellSide) archiveOf(ops []*op) (request, error) {
	return s.archive(0, func(w *tar.Writer) error {
		for _, o := range ops {
			if err := w.WriteHeader(s.header(o.path, o.entry)); err != nil {
				return err
			}
		}
		return nil
	})
}

// run does ops and then last, in one round trip.
func (s *shellSide) run(ctx context.Context, ops []*op, last request) error {
	var script strings.Builder
	for i := 0; i < len(ops); {
		command, n := render(i, ops[i:])
		script.WriteString(command + "; ")
		i += n
	}
	// Nothing but the last command may read what follows the request.
	last.script = "{ " + script.String() + ":; } </dev/null; " + last.script
	last.receive = func(r io.Reader) error {
		reports := bufio.NewReader(r)
		for range ops {
			report, err := readThrough(reports, "\x00")
			if errors.Is(err, errListing) {
				break
			} else if err != nil {
				return err
			}
			digits, stderr, _ := strings.Cut(report, " ")
			if i, err := strconv.Atoi(digits); err == nil && i >= 0 && i < len(ops) {
				ops[i].err = complaint(stderr)
			}
		}
		return nil
	}
	return ask(ctx, s.remote, last)
}

// render returns the command for the first of ops, which is number i, and for
// as many of the next as can share its process.
func render(i int, ops []*op) (command string, n int) {
	o := ops[0]
	mtime := o.entry.mtime.UTC()
	attributes := []string{
		o.path, fmt.Sprintf("%d.%09d", mtime.Unix(), mtime.Nanosecond()), mtime.Format("200601021504.05"),
		fmt.Sprintf("%04o", octal(o.entry.mode)),
	}
	try := fmt.Sprint("try ", i)
	switch o.kind {
	case opLink:
		return call(try+" make_link", attributes, o.entry.link), 1
	case opSeal:
		return call(try+" seal", attributes, o.entry.size), 1
	case opReplace:
		return call(try+" supplant", attributes, o.to), 1
	case opAdjust:
		return call(try+" adjust", attributes), 1
	case opParents:
		return call(try+" make_parents", o.path), 1
	}
	var paths []string
	for _, next := range ops[:min(len(ops), maxArguments)] {
		if next.kind != o.kind || o.kind == opPublish && path.Dir(next.path) != path.Dir(o.path) {
			break
		}
		paths = append(paths, next.path)
	}
	dir, names := relative(paths)
	action := map[opKind]string{opRemove: "remove", opMkdir: "make_private", opPublish: "publish"}[o.kind]
	return call("each", i, dir, action, names), len(paths)
}
