package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const resolveTimeout = 20 * time.Second

// running keeps a command for hundreds of hosts from starting hundreds of processes at once.
var running = make(chan struct{}, 16)

// openSSH is the installed ssh, and the config that it gets with -F, if any.
type openSSH struct{ program, file string }

// ask runs ssh -G, and also returns the files that it read. It takes no context, as several callers share the one run.
func (ssh openSSH) ask(args []string) (set settings, files []string, err error) {
	running <- struct{}{}
	defer func() { <-running }()
	ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
	defer cancel()
	options := []string{"-G", "-T", "-o", "LogLevel=DEBUG1"}
	if ssh.file != "" {
		options = append(options, "-F", ssh.file)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, ssh.program, append(options, args...)...)
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second // a Match exec command may leave a daemon that holds standard error
	out, err := wholeOutput(ctx, cmd)
	if ctx.Err() != nil {
		return nil, nil, fmt.Errorf("ssh -G gave no answer in %v. Look for a Match exec command that hangs", resolveTimeout)
	}
	var said []string
	for text := range strings.FieldsFuncSeq(stderr.String(), func(r rune) bool { return r == '\r' || r == '\n' }) {
		if path, ok := strings.CutPrefix(text, "debug1: Reading configuration data "); ok {
			files = append(files, filepath.Clean(path))
		} else if !strings.HasPrefix(text, "debug1: ") {
			said = append(said, text)
		}
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		files = nil // Some may be missing.
	} else if err != nil {
		return nil, nil, fmt.Errorf("ssh refuses its config (%.600s). Correct the config, and call again", cmp.Or(strings.Join(said, "; "), err.Error()))
	}
	set = settings{}
	for text := range strings.Lines(string(out)) {
		keyword, value, _ := strings.Cut(strings.TrimRight(text, "\r\n"), " ")
		set[keyword] = append(set[keyword], value)
	}
	delete(set, "host") // It only repeats the argument.
	return set, files, nil
}

// wholeOutput is cmd.Output, but for WaitDelay, which on a busy machine would cut the settings short.
func wholeOutput(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
	out, readErr := io.ReadAll(stdout)
	return out, cmp.Or(readErr, cmd.Wait())
}
