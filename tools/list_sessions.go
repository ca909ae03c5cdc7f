package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// taskLineSize is about the length of a task's line in the list.
const taskLineSize = 150

type listSessionsArguments struct {
	Host string `json:"host" help:"Only this host, with the tasks that earlier runs left there"`
}

var listSessions = declare(tool{
	name:        "ssh_list_sessions",
	description: "List sessions, tasks and forwards.",
	readOnly:    true, idempotent: true,
}, func(ctx context.Context, c *call, _ *listSessionsArguments) (reply, error) {
	remote := c.target.Remote
	if remote == nil {
		c.pool.Reconnect(ctx)
	}
	tasks := c.pool.Tasks()
	wanted := func(host *hosts.Host) bool { return remote == nil || host.Name == remote.Host.Name }
	tasks = slices.DeleteFunc(tasks, func(task sshpool.TaskInfo) bool { return !wanted(task.Host) })
	if remote != nil {
		recorded, err := remote.Tasks(ctx)
		if err != nil && !errors.Is(err, sshpool.ErrNoShell) {
			return reply{}, err
		}
		tasks = mergeTasks(tasks, recorded)
	}
	var text strings.Builder
	for _, info := range c.pool.Sessions() {
		if wanted(info.Host) && c.pool.Session(info.Name) != nil {
			fmt.Fprintf(&text, "session %q: %s@%s in %s, %s\n", info.Name, info.Host.User, info.Host.Name, info.Dir, info.Status)
		}
	}
	for _, open := range c.pool.Forwards() {
		if wanted(open.Remote.Host) {
			fmt.Fprintf(&text, "forward %s to %s on %s%s\n", open.Local, open.Far, open.Remote.Host.Alias, troubleOf(open))
		}
	}
	text.WriteString(showTasks(tasks, max(10, 4*c.options.MaxOutput/taskLineSize)))
	switch {
	case text.Len() > 0:
		return reply{text: text.String()}, nil
	case remote != nil:
		return say("no sessions, tasks or forwards on %s.", remote.Host.Alias)
	}
	return say("no sessions, tasks or forwards. With host, this also finds the tasks that earlier runs left there.")
})

// mergeTasks adds a host's own record to what this process knows, which may be stale.
func mergeTasks(known, recorded []sshpool.TaskInfo) []sshpool.TaskInfo {
	places := map[string]int{}
	for i, task := range known {
		places[task.Name] = i
	}
	for _, task := range recorded {
		if i, ok := places[task.Name]; !ok {
			known = append(known, task)
		} else if !known[i].Status.Final() {
			known[i].Status = task.Status
		}
	}
	return known
}

// showTasks lists up to limit tasks: the unfinished ones, then the newest.
func showTasks(tasks []sshpool.TaskInfo, limit int) string {
	slices.SortStableFunc(tasks, func(a, b sshpool.TaskInfo) int {
		if going := a.Status.State <= sshpool.Lost; going != (b.Status.State <= sshpool.Lost) {
			if going {
				return -1
			}
			return 1
		}
		return b.Status.Started.Compare(a.Status.Started)
	})
	var text strings.Builder
	for _, task := range tasks[:min(len(tasks), limit)] {
		fmt.Fprintf(&text, "%s task=%s", cmp.Or(task.Status.Ending, label(task.Status)), task.ID)
		if task.Status.Err != nil {
			fmt.Fprintf(&text, " (%.100v)", task.Status.Err)
		}
		if survivors := task.Status.Survivors; survivors != nil {
			fmt.Fprintf(&text, " (survived by %s)", strings.Join(survivors, ", "))
		}
		if started := task.Status.Started; !started.IsZero() {
			fmt.Fprintf(&text, " started %s (%s ago)", started.UTC().Format(time.RFC3339), age(started))
		}
		if task.Session != "" {
			fmt.Fprintf(&text, " in session %q", task.Session)
		}
		fmt.Fprintf(&text, ": %.120s\n", flatten(task.Title))
	}
	if more := len(tasks) - limit; more > 0 {
		fmt.Fprintf(&text, "[… and %d older tasks …]\n", more)
	}
	return text.String()
}
