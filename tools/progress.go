package tools

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/output"
)

const progressEvery = time.Second

// reportProgress sends notifications, if the client asked for them, until stop returns.
func (c *call) reportProgress(message func() string) (stop func()) {
	meta := c.request.Params.Meta
	if meta == nil || meta.ProgressToken == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(c.client)
	var sending sync.WaitGroup
	sending.Go(func() {
		for pause := progressEvery / 4; ; pause = progressEvery {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
			if ctx.Err() != nil {
				return
			}
			// Progress must rise with each notification, and only the time always does.
			_ = c.MCP.SendNotificationToClient(c.client, "notifications/progress", map[string]any{
				"progressToken": meta.ProgressToken, "progress": time.Since(c.began).Seconds(), "message": message(),
			})
		}
	})
	return func() { cancel(); sending.Wait() }
}

func progressOf(job *sshpool.Job) func() string {
	return func() string {
		status := job.Status()
		if status.Total > 0 {
			return transferred(status)
		}
		last := strings.TrimRight(string(job.Logs[0].ReadLast(0, 200).Data), "\r\n")
		return strings.TrimSuffix(status.String()+": "+output.CleanLine([]byte(last[strings.LastIndexByte(last, '\n')+1:])), ": ")
	}
}

func transferred(status sshpool.Status) string {
	return fmt.Sprintf("%s of %s", humanize.IBytes(uint64(max(0, status.Done))), humanize.IBytes(uint64(max(0, status.Total))))
}
