package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEachFlagIsInTheManual(t *testing.T) {
	page := read(t, "docs/configuration.md")
	newFlags().set.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "help" && flag.Name != "version" && !strings.Contains(page, "\n| `--"+flag.Name) {
			t.Errorf("docs/configuration.md has no row for --%s", flag.Name)
		}
	})
}

func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	var source strings.Builder
	for _, root := range []string{"sshpool", "tools"} {
		err := fs.WalkDir(os.DirFS("."), root, func(file string, _ fs.DirEntry, err error) error {
			if path.Ext(file) == ".go" && !strings.HasSuffix(file, "_test.go") {
				source.WriteString(read(t, file))
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	cells := regexp.MustCompile("(?m)^\\| `(.*?)` \\|").FindAllStringSubmatch(read(t, "docs/troubleshooting.md"), -1)
	if len(cells) == 0 {
		t.Fatal("the page quotes no message")
	}
	for _, cell := range cells {
		// A status line is put together from its word and its task.
		for message := range strings.SplitSeq(strings.TrimSuffix(cell[1], " task="), "`, `") {
			if !regexp.MustCompile(`".*` + strings.ReplaceAll(regexp.QuoteMeta(message), "…", `%\w`)).MatchString(source.String()) {
				t.Errorf("no message says %q", message)
			}
		}
	}
}
