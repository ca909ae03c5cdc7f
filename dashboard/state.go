package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/coder/websocket"

	"github.com/sshmcp/sshmcp/sshpool"
	"github.com/sshmcp/sshmcp/sshpool/ask"
)

// stateInterval gathers the changes of a burst of commands into one message.
const stateInterval = 50 * time.Millisecond

type stateMessage struct {
	Type      string          `json:"type"`
	History   int             `json:"history"`
	Sessions  []entryState    `json:"sessions"`
	Hosts     []entryState    `json:"hosts"`
	Jobs      []jobState      `json:"jobs"`
	Activity  map[string]int  `json:"activity"`
	Questions []questionState `json:"questions"`
}

type entryState struct {
	Name        string    `json:"name"`
	Host        string    `json:"host"`
	Port        int       `json:"port"`
	User        string    `json:"user"`
	Status      string    `json:"status"`
	ConnectedAt time.Time `json:"connected_at,omitzero"`
}

type jobState struct {
	ID      string    `json:"id"`
	Entry   string    `json:"entry"`
	Kind    string    `json:"kind"`
	Title   string    `json:"title"`
	State   string    `json:"state"`
	Started time.Time `json:"started,omitzero"`
	Done    int64     `json:"done,omitzero"`
	Total   int64     `json:"total,omitzero"`
}

type questionState struct {
	ID     string `json:"id"`
	Host   string `json:"host"`
	Prompt string `json:"prompt"`
	Echo   bool   `json:"echo"`
}

func (s *Server) serveState(w http.ResponseWriter, r *http.Request) {
	s.serveSocket(w, r, s.sendState, s.takeRequests)
}

func (s *Server) sendState(ctx context.Context, conn *websocket.Conn) error {
	var sent stateMessage
	for {
		changed := s.entries.changed()
		questions, asked := s.pool.Person.Open()
		state := stateMessage{
			Type: "state", History: s.entries.history.Lines(), Sessions: s.sessions(), Hosts: s.hosts(),
			Jobs: s.jobs(), Activity: s.entries.activity(), Questions: forDashboard(questions),
		}
		if !reflect.DeepEqual(state, sent) {
			if err := send(ctx, conn, state); err != nil {
				return err
			}
			sent = state
		}
		if err := await(ctx, stateInterval, changed, asked); err != nil {
			return err
		}
	}
}

func (s *Server) sessions() []entryState {
	list := []entryState{}
	for _, session := range s.pool.Sessions() {
		h := session.Host
		list = append(list, entryState{session.Name, h.HostName, h.Port, h.User, session.Status, session.ConnectedAt})
	}
	return sortedByName(list)
}

func (s *Server) hosts() []entryState {
	list := []entryState{}
	for name, h := range s.entries.hosts() {
		status := "disconnected"
		if s.pool.Connected(h) {
			status = "connected"
		}
		list = append(list, entryState{Name: name, Host: h.HostName, Port: h.Port, User: h.User, Status: status})
	}
	return sortedByName(list)
}

func sortedByName(list []entryState) []entryState {
	slices.SortFunc(list, func(a, b entryState) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

func (s *Server) unfinishedJobs() []*sshpool.Job {
	return slices.DeleteFunc(s.pool.Jobs(), func(job *sshpool.Job) bool { return job.Status().Final() })
}

func (s *Server) jobs() []jobState {
	list := []jobState{}
	for _, job := range s.unfinishedJobs() {
		status := job.Status()
		list = append(list, jobState{
			ID: job.ID, Entry: keyOf(job).String(), Kind: job.Kind.String(), Title: brief(job.Title),
			State: status.State.String(), Started: status.Started, Done: status.Done, Total: status.Total,
		})
	}
	// Queued jobs come last, in no set order, and must not change places on the page.
	if queued := slices.IndexFunc(list, func(job jobState) bool { return job.Started.IsZero() }); queued >= 0 {
		slices.SortFunc(list[queued:], func(a, b jobState) int { return cmp.Compare(a.ID, b.ID) })
	}
	return list
}

func forDashboard(questions []ask.Question) []questionState {
	list := []questionState{}
	for _, q := range questions {
		if q.InDashboard {
			list = append(list, questionState{q.ID, q.Host, q.Prompt, q.Echo})
		}
	}
	return list
}
