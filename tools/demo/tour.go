package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/sshmcp/sshmcp/sshpool/loopback"
)

const host = loopback.Alias

// tour makes calls and prints them. After a reply that is not as expected, it makes no more.
type tour struct {
	ctx    context.Context
	out    io.Writer
	client *client.Client
	colour bool
	err    error
}

func (t *tour) commands() {
	t.heading("Hosts come from the SSH config, and there is no connect step")
	t.call(host, "ssh_list_hosts")
	t.call("exit 0", "ssh_exec", "host", host, "command", "uname -s")
	t.heading("A warm command takes one round trip, and its status and streams are true")
	t.call("[stderr]", "ssh_exec", "host", host, "command", "echo found; ls missing")
	t.heading("A session keeps its directory and variables, even through exit")
	t.call("open", "ssh_connect", "name", "work", "host", host)
	t.call("exit 3", "ssh_exec", "session", "work", "command", "mkdir project; cd project; epochs=5; exit 3")
	t.call("5 epochs in project", "ssh_exec", "session", "work", "command", `echo "$epochs epochs in ${PWD##*/}"`)
}

func (t *tour) tasks(cut func()) {
	t.heading("A command that outlasts its call becomes a task, and outlives the connection")
	id := taskID(t.call("running", "ssh_exec", "session", "work", "wait_for", "epoch 1",
		"command", `for i in $(seq $epochs); do echo "epoch $i"; sleep 0.3; done`))
	cut()
	t.heading("The connection has just been cut. Polling reconnects, and no line is lost")
	t.call("epoch 5", "ssh_poll_task", "task_id", id)
	t.heading("A program that asks gets a terminal")
	id = taskID(t.call("[y/N]", "ssh_exec", "host", host, "tty", true, "command", `printf 'Restart? [y/N] '; read -r a; echo "answered $a"`))
	t.call("answered y", "ssh_send_input", "task_id", id, "text", "y\n")
}

func (t *tour) files(local string) {
	source, copied := filepath.Join(local, "train.conf"), filepath.Join(local, "edited.conf")
	if t.err == nil {
		t.err = os.WriteFile(source, []byte("rate = 0.1\nbatch = 64\n"), 0o600)
	}
	t.heading("Files: upload, edit, read and download")
	t.call("done", "sftp_upload", "session", "work", "local_path", source, "remote_path", "train.conf")
	t.call("+rate = 0.01", "ssh_edit_file", "session", "work", "path", "train.conf", "old_string", "0.1", "new_string", "0.01")
	t.call("rate = 0.01", "ssh_read_file", "session", "work", "path", "train.conf")
	t.call("done", "sftp_download", "session", "work", "remote_path", "train.conf", "local_path", copied)
}

// training would outlive the demo, as any task does, so it ends with the throwaway home.
const training = `i=0; while [ -d ~ ]; do i=$((i + 1)); printf 'step %4d  \033[36mloss\033[0m 0.%04d\n' $i $((9000 / i + i % 7)); sleep 1; done`

func (t *tour) dashboard(stay bool) {
	t.heading("The dashboard shows you all of this as it happens")
	id := taskID(t.call("running", "ssh_exec", "session", "work", "background", true, "command", training))
	url := t.call("token=", "ssh_get_monitoring_url")
	if stay && t.err == nil {
		fmt.Fprintf(t.out, "\nOpen %s\nPress Ctrl-C to end the demo.\n", url)
		<-t.ctx.Done()
		return
	}
	t.heading("A cancel stops the command's whole tree, and checks that it is gone")
	t.call("cancelled", "ssh_cancel_command", "task_id", id)
}

func (t *tour) heading(text string) {
	if t.err == nil {
		fmt.Fprintf(t.out, "\n%s\n", t.paint("1", "# "+text))
	}
}

func (t *tour) paint(code, text string) string {
	if !t.colour {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[m"
}

// call takes names and values in turn, and returns a reply that holds want.
func (t *tour) call(want, tool string, pairs ...any) string {
	if t.err != nil {
		return ""
	}
	arguments, shown := map[string]any{}, tool
	for i := 0; i < len(pairs); i += 2 {
		arguments[fmt.Sprint(pairs[i])] = pairs[i+1]
		shown += fmt.Sprintf(" %s=%#v", pairs[i], pairs[i+1])
	}
	began := time.Now()
	result, err := t.client.CallTool(t.ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: arguments}})
	if err != nil {
		t.err = fmt.Errorf("%s: %w", tool, err)
		return ""
	}
	text := strings.TrimRight(mcp.GetTextFromContent(result.Content[0]), "\n")
	fmt.Fprintf(t.out, "%s %s\n    %s\n", t.paint("36", "> "+shown), t.paint("2", fmt.Sprintf("(%d ms)", time.Since(began).Milliseconds())),
		strings.ReplaceAll(text, "\n", "\n    "))
	if result.IsError || !strings.Contains(text, want) {
		t.err = fmt.Errorf("the demo expected %q from %s", want, tool)
	}
	return text
}

func taskID(reply string) string {
	return strings.TrimPrefix(regexp.MustCompile(`task=\S+`).FindString(reply), "task=")
}
