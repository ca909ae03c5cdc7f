package tools

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sshmcp/sshmcp/sshpool"
)

func TestInstructionsFitEveryClient(t *testing.T) {
	if len(instructions) > 2000 {
		t.Errorf("the instructions have %d bytes, and some clients cut them at 2 kB", len(instructions))
	}
}

// What was decoded must decode to itself, since an approval is bound to that form.
func FuzzArguments(f *testing.F) {
	f.Add(`{"command":"ls","hosts":"[\"a\",1]","timeout_seconds":"5","tty":"true","max_parallel":2.0,"cwd":null}`)
	f.Add(`{"task_id":"a:b","from_byte":"1e3","keys":"Enter"}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, tool := range all() {
			canonical := func(text string) (string, error) {
				var given any
				_ = json.Unmarshal([]byte(text), &given)
				decoded, err := tool.decode(given)
				if err != nil {
					return "", err
				}
				encoded, err := json.Marshal(decoded.value.Interface())
				if err != nil {
					t.Fatal(err)
				}
				return string(encoded), nil
			}
			if first, err := canonical(text); err == nil {
				if second, err := canonical(first); first != second {
					t.Errorf("%s read %s as %s, and that as %s (%v)", tool.name, text, first, second, err)
				}
			}
		}
	})
}

func FuzzTaskID(f *testing.F) {
	f.Add("me@[::1]:22:abcdefghijkl")
	f.Add("web:../../abcdef")
	f.Fuzz(func(t *testing.T, id string) {
		host, ok := sshpool.SplitTaskID(id)
		if name := strings.TrimPrefix(id, host+":"); ok && (host == "" || len(name) != 12 || strings.ContainsAny(name, "./:*\n ")) {
			t.Errorf("%q was taken for a task of %q", id, host)
		}
	})
}
