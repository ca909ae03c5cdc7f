package main

import (
	"os/exec"
	"strings"
	"testing"
)

// layers has the packages from the bottom up. Each may import only those of
// lower layers, so one call passes each once.
var layers = [][]string{
	{"sshpool/hosts", "sshpool/ask", "sshpool/output", "sshpool/loopback"},
	{"sshpool/dial"},
	{"sshpool/link"},
	{"sshpool/shell"},
	{"sshpool"},
	{"sshpool/files"},
	{"tools", "dashboard"},
	{""},
}

// place returns the layer of a package, and the listed package that it belongs to.
func place(path string) (layer int, owner string) {
	for {
		for layer, packages := range layers {
			for _, name := range packages {
				if name == path {
					return layer, name
				}
			}
		}
		path = path[:max(0, strings.LastIndex(path, "/"))]
	}
}

func TestImportsGoOneWay(t *testing.T) {
	const module = "github.com/sshmcp/sshmcp"
	listed, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	own := func(path string) (string, bool) {
		name, ok := strings.CutPrefix(path, module)
		return strings.TrimPrefix(name, "/"), ok
	}
	checked := 0
	for line := range strings.Lines(string(listed)) {
		paths := strings.Fields(line)
		name, ok := own(paths[0])
		if !ok {
			continue
		}
		checked++
		layer, owner := place(name)
		for _, path := range paths[1:] {
			if strings.Contains(path, "mcp-go") && owner != "tools" {
				t.Errorf("%q imports %s, but only tools knows MCP", name, path)
			}
			if imported, ok := own(path); ok {
				if itsLayer, itsOwner := place(imported); itsOwner == "" || itsOwner != owner && itsLayer >= layer {
					t.Errorf("%q imports %q, which is not below it", name, imported)
				}
			}
		}
	}
	if checked < len(layers) {
		t.Errorf("only %d packages were checked", checked)
	}
}
