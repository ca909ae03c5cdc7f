package tools

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sshmcp/sshmcp/tools/policy"
)

var update = flag.Bool("update", false, "rewrite docs/tools.md from the tools' declarations")

func TestReferenceIsCurrent(t *testing.T) {
	const path, divider = "../docs/tools.md", "<!-- The rest is generated: go test ./tools -update -->\n"
	page, err := os.ReadFile(path)
	written, _, _ := strings.Cut(string(page), divider)
	want := written + divider + reference()
	if *update {
		err = os.WriteFile(path, []byte(want), 0o644)
	} else if string(page) != want {
		t.Errorf("%s is stale; run: go test ./tools -update", path)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// reference returns the part of docs/tools.md that lists the tools.
func reference() string {
	var page strings.Builder
	for _, t := range all() {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n", t.name, t.description)
		if !t.local {
			page.WriteString(map[policy.Effect]string{
				policy.Reads:    "Works on a read-only host.",
				policy.Controls: "Refused on a read-only host.",
				policy.Changes:  "Refused on a read-only host. Needs approval on a `--confirm-host`.",
			}[t.effect] + "\n\n")
		}
		page.WriteString("| Argument | Type | Meaning |\n|---|---|---|\n")
		for _, f := range t.fields {
			if f.required {
				f.kind += ", required"
			}
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", f.name, f.kind, f.help)
		}
	}
	return page.String()
}
