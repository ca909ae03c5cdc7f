//go:build unix

package guard

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCheck(t *testing.T) {
	home, _ := filepath.EvalSymlinks(t.TempDir())
	t.Setenv("HOME", home)
	t.Setenv("PATH", home+"/go/bin:.")
	for _, name := range []string{".ssh/id.pub", "dotfiles/bashrc", "repo/.git/config"} {
		_ = os.MkdirAll(filepath.Dir(home+"/"+name), 0o700)
		if err := os.WriteFile(home+"/"+name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_ = os.Symlink("dotfiles/bashrc", home+"/.bashrc")
	_ = os.Symlink(".", home+"/.home")

	for _, c := range []struct {
		allowed, path string
		access        Access
		ok            bool
	}{
		{"", "notes.txt", Write, true},
		{"", "project/.env", Read, true},
		{"", ".ssh/id", Read, false},
		{"", ".ssh/id.pub", Read, true},
		{"", ".ssh/id.pub", Write, false},
		{"", ".new", Write, false},
		{"", "dotfiles/bashrc", Write, false},
		{"", "keys/cloud.pem", Read, false},
		{"", "keys/other", Read, true},
		{"", "go/bin/ls", Read, true},
		{"", "go/bin/ls", Write, false},
		{"", "go", Write, true},
		{"", "go", Link, false},
		{"", "repo/.git/hooks/pre-commit", Write, false},
		{"", "repo/.git/config", Read, true},
		{"", "fresh/.git/config", Write, true},
		{"", "repo/.mcp.json", Write, false},
		{"", "repo/.cursor/mcp.json", Write, false},
		{"repo", "notes.txt", Read, false},
		{"repo", "repository/x", Read, false},
		{"repo", "repo/x", Write, true},
		{"repo", "repo/.git/config", Write, false},
		{".", ".ssh/id", Read, false},
		{".cache/models", ".cache/models/x", Write, true},
	} {
		var allowed []string
		if c.allowed != "" {
			allowed = []string{filepath.Join(home, c.allowed)}
		}
		if err := New(allowed, []string{home + "/keys/cloud.pem"}).Check(home+"/"+c.path, c.access); (err == nil) != c.ok {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
