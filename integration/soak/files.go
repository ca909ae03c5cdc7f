package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// content differs from every other version in each of its lines.
func content(version, size int) string {
	line := fmt.Sprintf("line of %d\n", version)
	return fmt.Sprintf("version %d.\n", version) + strings.Repeat(line, size/len(line))
}

// useFile changes or fetches the worker's file, which must stay wholly old or wholly new.
func (w *worker) useFile(number int, random *rand.Rand) {
	local, old := filepath.Join(w.local, w.name), w.onHost()
	if !slices.Contains(w.contents, old) {
		w.problem("before operation %d, the file is no version that was written: %d bytes, %.40q", number, len(old), old)
	}
	args, next := testbed.Args{"host": w.site.link.Alias, "path": w.name}, old
	var tool string
	switch draw := random.IntN(10); {
	case draw < 3:
		tool, next = "ssh_write_file", content(number, random.IntN(50_000))
		args["content"] = next
	case draw < 5:
		first, rest, _ := strings.Cut(old, "\n")
		tool, next = "ssh_edit_file", fmt.Sprintf("version %d.\n%s", number, rest)
		args["old_string"], args["new_string"] = first, fmt.Sprintf("version %d.", number)
	case draw < 7:
		tool, args["limit"] = "ssh_read_file", 1
	default:
		tool, args = "sftp_download", testbed.Args{"host": w.site.link.Alias, "remote_path": w.name, "local_path": local}
		fresh := content(number, random.IntN(1<<random.IntN(23)))
		if testbed.WriteFile(w.t, local, fresh, 0o644); draw < 9 {
			tool, next = "sftp_upload", fresh
		}
	}
	hadLocal, _ := os.ReadFile(local)

	struck, c := w.since(), w.current()
	reply, alive := w.call(c, tool, args)
	for tries := 0; alive && reply.Is("running") && tries < 12; tries++ {
		reply, alive = w.call(c, "ssh_poll_task", testbed.Args{"task_id": reply.TaskID()})
	}
	worked := alive && !reply.IsError
	w.contents = append(w.contents, next)
	if !worked {
		if w.count("file operations that failed"); !struck(cut, frozen, restarted, shellKilled, selfKilled, diskFull) {
			w.problem("%s %d failed with no fault: %s", tool, number, reply.Text)
		}
	} else {
		w.count("file operations")
	}
	// An earlier change whose outcome was unknown may land at any time.
	settled := len(w.contents) == 2
	if worked && settled {
		if w.contents = []string{next}; w.onHost() != next {
			w.problem("%s %d said %q, but the file is not the new one", tool, number, reply.Text)
		}
	} else if worked && next != old {
		w.contents = slices.Compact([]string{w.onHost(), next})
	}
	first, _, _ := strings.Cut(old, "\n")
	switch got, _ := os.ReadFile(local); {
	case tool == "ssh_read_file" && worked && settled && !strings.Contains(reply.Text, first):
		w.problem("read %d gave %q, not %q", number, reply.Text, first)
	case tool == "sftp_download" && !slices.Contains(w.contents, string(got)) && (worked || string(got) != string(hadLocal)):
		w.problem("download %d said %q, and left %d bytes that are neither version", number, reply.Text, len(got))
	}
}

func (w *worker) onHost() string {
	data, _ := os.ReadFile(w.site.Path(w.name)) // A missing file is no version.
	return string(data)
}
