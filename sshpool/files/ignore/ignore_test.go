package ignore

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAgreesWithGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	dir := t.TempDir()
	git := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "git", args...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	write := func(name, content string) {
		_ = os.MkdirAll(filepath.Join(dir, path.Dir(name)), 0o700)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	git("init", "-q")
	var files []string
	for _, parent := range []string{"", "a/", "a/a/b/", "a/b/", "b/", "b/c/a/"} {
		for _, name := range []string{"x.go", "y.log", "{z}", "#h", ".dot", "s p"} {
			files = append(files, parent+name)
			write(parent+name, "")
		}
	}
	patterns := []string{
		"*", "!*/", "!*.go", "*.log", "!y.log", "a", "!a", "/a", "a/", "b/", "a/**", "**/a/b", "a/**/y.log", "a/*", "!a/b",
		"[!x].*", "[x-y].go", "{z}", `\#h`, "#h", "s p  ", "?.go", "/x.go", "x.go/", "**/c", "b/*/a", "*.log\r", "", "[",
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 150 {
		rules, _ := New(nil)
		var story []string
		for _, parent := range []string{".", "a"} {
			lines := make([]string, random.IntN(5))
			for i := range lines {
				lines[i] = patterns[random.IntN(len(patterns))] + "\n"
			}
			content := strings.Join(lines, "")
			write(parent+"/.gitignore", content)
			rules.Add(parent, content)
			story = append(story, parent+":\n"+content)
		}
		kept := strings.Split(git("ls-files", "-oz", "--exclude-standard"), "\x00")
		for _, name := range files {
			excluded := rules.Excludes(name, false)
			for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
				excluded = excluded || rules.Excludes(parent, true)
			}
			if excluded == slices.Contains(kept, name) {
				t.Fatalf("%s: excluded = %v, unlike git, under\n%s", name, excluded, story)
			}
		}
	}
}

func TestGivenPatterns(t *testing.T) {
	rules, _ := New([]string{"./build", "!keep.log"})
	rules.Add(".", "*.log\n")
	if !rules.Excludes("build", true) || rules.Excludes("src/build", true) || rules.Excludes("keep.log", false) {
		t.Error("the given patterns do not come first")
	}
	if _, err := New([]string{"[a"}); err == nil {
		t.Error("a malformed pattern passed")
	}
}

func FuzzLikelyNamesArePlain(f *testing.F) {
	f.Add("node_modules/\n!a\n/b\n*.c\n\\", "a/b")
	f.Fuzz(func(t *testing.T, content, name string) {
		rules, _ := New(nil)
		rules.Add(".", content)
		rules.Excludes(path.Join("top", path.Clean("/"+name)), true)
		for _, likely := range rules.Likely() {
			if strings.ContainsAny(likely, "*/\n\x00") {
				t.Errorf("%q is no plain name", likely)
			}
		}
	})
}
