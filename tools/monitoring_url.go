package tools

import "context"

type monitoringArguments struct {
	Session string `json:"session" help:"Only this session's page"`
}

var monitoringURL = declare(tool{
	name:        "ssh_get_monitoring_url",
	description: "Get the URL of a local dashboard, where the person can watch commands live and stop them.",
	readOnly:    true, idempotent: true, local: true,
}, func(_ context.Context, c *call, a *monitoringArguments) (reply, error) {
	if a.Session != "" && c.pool.Session(a.Session) == nil {
		return reply{}, c.unknownSession(a.Session)
	}
	url, err := c.options.Dashboard(a.Session)
	return reply{text: url}, err
})
