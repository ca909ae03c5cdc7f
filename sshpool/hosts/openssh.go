package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"
)

const resolveTimeout = 20 * time.Second

// running keeps a command for hundreds of hosts from starting hundreds of processes at once.
var running = make(chan struct{}, 16)

// askOpenSSH runs ssh -G. It takes no context, as several callers share the one run.
func askOpenSSH(file string, args []string) (settings, error) {
	running <- struct{}{}
	defer func() { <-running }()
	ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
	defer cancel()
	options := []string{"-G", "-T"}
	if file != "" {
		options = append(options, "-F", file)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "ssh", append(options, args...)...)
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second // a Match exec command may leave a daemon that holds standard error
	out, err := wholeOutput(ctx, cmd)
	if ctx.Err() != nil {
		return nil, fmt.Errorf("ssh -G gave no answer in %v. Look for a Match exec command that hangs", resolveTimeout)
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		said := strings.Join(strings.FieldsFunc(stderr.String(), func(r rune) bool { return r == '\r' || r == '\n' }), "; ")
		return nil, fmt.Errorf("ssh refuses its config (%.600s). Correct the config, and call again", cmp.Or(said, err.Error()))
	}
	set := settings{}
	for text := range strings.Lines(string(out)) {
		keyword, value, _ := strings.Cut(strings.TrimRight(text, "\r\n"), " ")
		set[keyword] = append(set[keyword], value)
	}
	return set, nil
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
