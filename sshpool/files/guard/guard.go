// Package guard decides which local paths a transfer may touch, so that a
// misled model can neither send the person's secrets away nor plant code on
// their machine.
package guard

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/sshmcp/sshmcp/sshpool/files/links"
)

// Access is what a transfer wants to do with a path.
type Access int

// The kinds of Access.
const (
	Read  Access = iota
	Write        // create, replace or delete
	Link         // make a symbolic link, which also redirects every path below it
)

// ErrGuarded is wrapped by every refusal.
var ErrGuarded = errors.New("guarded")

// clientSettings name what MCP clients load from a project, and take commands from.
var clientSettings = []string{
	".mcp.json", ".claude", ".codex", ".cursor", ".gemini", ".vscode",
	".windsurf", ".zed", ".roo", ".kiro", ".continue", "opencode.json",
}

// helpers are the programs that sshmcp runs from PATH, where each may be a link.
var helpers = []string{"ssh", "getent", "klist"}

// trustedVariables name what ssh, or the shell of a ProxyCommand, runs or relies on.
var trustedVariables = []string{
	"SSH_AUTH_SOCK", "SSH_SK_PROVIDER", "SSH_SK_HELPER", "SSH_PKCS11_HELPER", "KRB5_CONFIG", "KRB5CCNAME", "BASH_ENV",
}

// A Guard holds the guarded places as they were when it was made. All its
// paths are folded.
type Guard struct {
	allowed  []string
	homes    []string
	programs []string
	private  []place
}

type place struct{ path, what string }

// New returns a guard that confines transfers to the allowed directories, if
// there are any. The private paths are the SSH and state files in use.
func New(allowed, private []string) *Guard {
	g := &Guard{allowed: spellings(allowed...), homes: spellings(homes()...)}
	g.programs = spellings(slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir)
	})...)
	for _, name := range append([]string{os.Getenv("SHELL")}, helpers...) {
		g.programs = append(g.programs, spellings(Program(name))...)
	}
	add := func(what string, paths ...string) {
		for _, p := range spellings(paths...) {
			g.private = append(g.private, place{p, what})
		}
	}
	self, _ := os.Executable()
	add("a file that SSH or sshmcp uses", append(private[:len(private):len(private)], self, "/etc/ssh")...)
	for _, name := range trustedVariables {
		add("a file that "+name+" names", filepath.SplitList(strings.TrimPrefix(os.Getenv(name), "FILE:"))...)
	}
	for _, name := range []string{"XDG_CONFIG_HOME", "APPDATA", "LOCALAPPDATA"} {
		add("a settings folder", os.Getenv(name))
	}
	if runtime.GOOS == "linux" {
		// /proc/self/environ holds this process's secrets.
		add("the state of local processes", "/proc")
	}
	for _, home := range homes() {
		if runtime.GOOS == "darwin" {
			add("a settings folder", filepath.Join(home, "Library"))
		}
		// Dotfile managers keep the real files elsewhere, and link to them.
		add("the target of a hidden link in the home directory", slices.Concat(
			linksIn(home, "."), linksIn(filepath.Join(home, ".ssh"), ""), linksIn(filepath.Join(home, ".config"), ""))...)
	}
	return g
}

// Program returns the file that running name would start, or "" if PATH has none.
func Program(name string) string {
	file, err := exec.LookPath(name)
	if err != nil && filepath.Base(name) != name {
		return name // A download could create it.
	}
	return file
}

// Check refuses access to p, an absolute path with slashes whose parents'
// links are resolved.
func (g *Guard) Check(p string, access Access) error {
	folded := fold(p)
	// The person lifts a guard by naming a directory inside the guarded place.
	// Naming one above it lifts nothing.
	granted := ""
	for _, dir := range g.allowed {
		if links.Within(folded, dir) && len(dir) > len(granted) {
			granted = dir
		}
	}
	if granted == "" && len(g.allowed) > 0 {
		return fmt.Errorf("%w: it is outside --local-dir (%s)", ErrGuarded, strings.Join(g.allowed, ", "))
	}
	for _, place := range g.around(p, folded, access) {
		if !links.Within(granted, place.path) {
			return fmt.Errorf("%w as %s; use another path, or ask the person to allow it with --local-dir", ErrGuarded, place.what)
		}
	}
	return nil
}

// around returns the guarded places that the access would touch.
func (g *Guard) around(p, folded string, access Access) (found []place) {
	if access == Read && strings.HasSuffix(folded, ".pub") {
		if info, err := os.Lstat(p); err == nil && info.Mode().IsRegular() {
			return nil
		}
	}
	for _, home := range g.homes {
		prefix := strings.TrimSuffix(home, "/") + "/."
		if rest, ok := strings.CutPrefix(folded, prefix); ok {
			name, _, _ := strings.Cut(rest, "/")
			found = append(found, place{prefix + name, "a hidden entry of the home directory"})
		}
	}
	for _, private := range g.private {
		if links.Within(folded, private.path) || access == Link && links.Within(private.path, folded) {
			found = append(found, private)
		}
	}
	if access == Read {
		return found
	}
	parent := path.Dir(folded)
	for _, dir := range g.programs {
		if folded == dir || parent == dir || access == Link && links.Within(dir, folded) {
			found = append(found, place{dir, "a directory on PATH, or a program that sshmcp runs"})
		}
	}
	for ; p != path.Dir(p); p = path.Dir(p) {
		name := fold(path.Base(p))
		if slices.Contains(clientSettings, name) {
			found = append(found, place{fold(p), "an MCP client's project settings"})
		} else if name == ".git" {
			if _, err := os.Lstat(p); err == nil {
				found = append(found, place{fold(p), "an existing .git"})
			}
		}
	}
	return found
}

// HoldsHome reports whether p is the person's home directory or lies above it.
func (g *Guard) HoldsHome(p string) bool {
	return slices.ContainsFunc(g.homes, func(home string) bool { return links.Within(home, fold(p)) })
}

// homes has two answers because ssh goes by passwd, and most programs by HOME.
func homes() []string {
	var dirs []string
	if dir, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, dir)
	}
	if account, err := user.Current(); err == nil {
		dirs = append(dirs, account.HomeDir)
	}
	return slices.Compact(dirs)
}

func linksIn(dir, prefix string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.Type()&os.ModeSymlink != 0 && strings.HasPrefix(e.Name(), prefix) {
			p := filepath.Join(dir, e.Name())
			// Steam, for one, leaves a hidden link that leads back to the home.
			if target, _, _ := links.Local.Resolve(filepath.ToSlash(p)); !links.Within(filepath.ToSlash(dir), target) {
				paths = append(paths, p)
			}
		}
	}
	return paths
}

// spellings returns each path as given, and after each link on its way.
func spellings(paths ...string) (all []string) {
	for _, p := range paths {
		abs, err := filepath.Abs(p)
		if p == "" || err != nil {
			continue
		}
		abs = filepath.ToSlash(abs)
		all = append(all, fold(abs))
		if resolved, _, err := links.Local.Resolve(abs); err == nil && resolved != abs {
			for next, hops := pastFirstLink(abs), 0; next != "" && next != resolved && hops < 40; next, hops = pastFirstLink(next), hops+1 {
				all = append(all, fold(next))
			}
			all = append(all, fold(resolved))
		}
	}
	return all
}

// pastFirstLink returns p with its first link replaced by the target, or "" if it has none.
func pastFirstLink(p string) string {
	names := strings.Split(p, "/")
	for i := 2; i <= len(names); i++ {
		link := strings.Join(names[:i], "/")
		if target, err := os.Readlink(link); err == nil {
			if !filepath.IsAbs(target) {
				target = filepath.Join(path.Dir(link), target)
			}
			return path.Join(filepath.ToSlash(target), path.Join(names[i:]...))
		}
	}
	return ""
}

// fold makes equal the names that the platform's usual file system takes for one.
func fold(p string) string {
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		return strings.ToLower(strings.ToUpper(norm.NFC.String(p)))
	}
	return p
}
