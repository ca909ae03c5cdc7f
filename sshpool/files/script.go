package files

import (
	_ "embed"
	"fmt"
	"path"
	"strings"

	"github.com/sshmcp/sshmcp/sshpool/shell"
)

var (
	//go:embed common.sh
	commonScript string
	//go:embed worker.sh
	workerScript string
	//go:embed file.sh
	fileScript string
)

// Exit codes of the scripts.
const (
	codeOvertaken = 96
	codeUnfit     = 97
)

// call returns a command line that gives each argument to name as one word. A
// []string is so many words, and a bool is empty unless it is true.
func call(name string, args ...any) string {
	words := []string{name}
	add := func(word string) { words = append(words, strings.ReplaceAll(shell.Quote(word), "\n", `'"$nl"'`)) }
	for _, arg := range args {
		switch arg := arg.(type) {
		case []string:
			for _, word := range arg {
				add(word)
			}
		case bool:
			if arg {
				add("yes")
			} else {
				add("")
			}
		default:
			add(fmt.Sprint(arg))
		}
	}
	return strings.Join(words, " ")
}

// maxArguments keeps a command line well within every system's limit.
const maxArguments = 200

// relative returns the directory that holds all the paths, and their names from
// there. A shell reads a request a byte at a time, so short ones are faster.
func relative(paths []string) (dir string, names []string) {
	dir = path.Dir(paths[0])
	for _, p := range paths {
		for dir != path.Dir(dir) && !strings.HasPrefix(p, dir+"/") {
			dir = path.Dir(dir)
		}
	}
	for _, p := range paths {
		names = append(names, "."+strings.TrimPrefix(p, strings.TrimSuffix(dir, "/")))
	}
	return dir, names
}
