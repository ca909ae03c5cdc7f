package files

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool/files/text"
)

var errTooLarge = fmt.Errorf("it is over the limit of %d MiB; use sftp_upload or a command", text.MaxEdit>>20)

// Write creates or replaces a file, and says which. An empty mode keeps the file's own.
func (f *Files) Write(ctx context.Context, file File, content []byte, mode string) (summary string, err error) {
	var perm *fs.FileMode
	if mode != "" {
		bits, err := strconv.ParseUint(strings.TrimPrefix(mode, "0o"), 8, 12)
		if err != nil {
			return "", fmt.Errorf("mode %.20q is not an octal string such as \"644\"", mode)
		}
		perm = new(fromOctal(uint32(bits)))
	}
	err = f.change(ctx, file, func(a account, p string) error {
		if len(content) > text.MaxEdit {
			return errTooLarge
		}
		if strings.HasSuffix(p, "/") {
			return errIsDir
		}
		created, err := a.save(ctx, p, content, perm, nil)
		verb := "replaced"
		if created {
			verb = "created"
		}
		summary = fmt.Sprintf("%s %s: %s", verb, display(file.Path), size(int64(len(content))))
		return err
	})
	return summary, err
}

// Edit changes a file unless something else changes it first, and returns the diff.
func (f *Files) Edit(ctx context.Context, file File, edit text.Edit) (summary, diff string, err error) {
	var result text.Edited
	err = f.change(ctx, file, func(a account, p string) error {
		was, err := a.peek(ctx, p, text.MaxEdit, true)
		switch {
		case err != nil:
			return err
		case was.mode.IsDir():
			return errIsDir
		case !was.mode.IsRegular():
			return errSpecial
		case was.partial || was.size > text.MaxEdit:
			return errTooLarge
		}
		if result, err = edit.Apply(display(file.Path), was.data); err != nil {
			return err
		}
		_, err = a.save(ctx, p, result.Content, nil, was)
		return err
	})
	return "edited " + display(file.Path) + ": " + result.Summary, result.Diff, err
}

// change lets one call at a time change a file, since agents send several edits
// at once. The base name stands for all the ways to spell its directory.
func (f *Files) change(ctx context.Context, file File, use func(a account, p string) error) error {
	key := turnKey{host: file.Target.Remote.Host.Alias, remote: path.Base(file.Path)}
	if _, _, err := f.take(ctx, key); err != nil {
		return err
	}
	defer f.release(key)
	return file.with(ctx, use)
}
