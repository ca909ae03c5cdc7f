package files

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sshmcp/sshmcp/sshpool"
)

// remotePath returns p as an absolute path, or as one relative to the home.
func remotePath(target sshpool.Target, p string) (string, error) {
	switch err := checkPath(p); {
	case err != nil:
		return "", err
	case p == "~" || strings.HasPrefix(p, "~/"):
		return strings.TrimLeft(p[1:], "/"), nil
	case path.IsAbs(p) || target.Dir() == "":
		return p, nil
	}
	return target.Dir() + "/" + p, nil
}

// localPath makes a tool's argument absolute, and leaves ".." for the links to decide.
func localPath(p string) (string, error) {
	if err := checkPath(p); err != nil {
		return "", err
	}
	p = filepath.ToSlash(p)
	dir, err := os.Getwd()
	switch {
	case p == "~" || strings.HasPrefix(p, "~/"):
		dir, err = os.UserHomeDir()
		p = p[1:]
	case filepath.IsAbs(p):
		return p, nil
	case dir == "/":
		return "", fmt.Errorf("%s: sshmcp was started in /, so give an absolute local path", display(p))
	}
	return filepath.ToSlash(dir) + "/" + p, err
}

var usersHome = regexp.MustCompile(`^~[\pL_][\pL\d_.@-]*(/|$)`)

func checkPath(p string) error {
	if p == "" || strings.Contains(p, "\x00") || len(p) > maxPath {
		return fmt.Errorf("%.80q is not a path: it must have 1 to %d bytes, and no NUL", p, maxPath)
	}
	if usersHome.MatchString(p) {
		return fmt.Errorf("%s: ~user is not expanded; give the absolute path, or start with ./ if the name really has a tilde", display(p))
	}
	return nil
}

// checkName refuses what no directory can hold, since a server may list anything.
func checkName(name string) error {
	if name == "" || name == "." || name == ".." || len(name) > maxName || strings.ContainsAny(name, "/\x00") {
		return fmt.Errorf("the listing holds the impossible name %.80q", name)
	}
	return nil
}

// display keeps a name from passing for further lines of a reply.
func display(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}
