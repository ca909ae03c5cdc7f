package testbed

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// A Reply is a tool's result. Its Want methods end the test if they do not
// hold, and return the reply so that they can be chained.
type Reply struct {
	Text    string
	IsError bool
	Images  []Image
	Took    time.Duration
	Raw     json.RawMessage

	t    TB
	call Args
}

// An Image is image content.
type Image struct {
	MIMEType string
	Data     []byte
}

func parseReply(o outcome) (Reply, error) {
	if o.err != nil {
		return Reply{}, o.err
	}
	var result struct {
		IsError bool
		Content []struct {
			Type, Text, MIMEType string
			Data                 []byte
		}
	}
	err := json.Unmarshal(o.result, &result)
	reply := Reply{IsError: result.IsError, Raw: o.result}
	var texts []string
	for _, content := range result.Content {
		if content.Type == "image" {
			reply.Images = append(reply.Images, Image{content.MIMEType, content.Data})
		} else {
			texts = append(texts, content.Text)
		}
	}
	reply.Text = strings.Join(texts, "\n")
	return reply, err
}

// Status returns the first line.
func (r Reply) Status() string {
	status, _, _ := strings.Cut(r.Text, "\n")
	return status
}

// Is reports whether the first line starts with the whole words of status, so
// that "exit 1" is not "exit 127".
func (r Reply) Is(status string) bool {
	return status == "" || regexp.MustCompile(`^`+regexp.QuoteMeta(status)+`(\W|$)`).MatchString(r.Status())
}

// Stdout returns what lies between the first line and "[stderr]", without final newlines.
func (r Reply) Stdout() string {
	before, _, _ := strings.Cut(r.Text, "\n[stderr]\n")
	_, stdout, _ := strings.Cut(before, "\n")
	return strings.TrimRight(stdout, "\n")
}

// Stderr returns what follows "[stderr]", without final newlines.
func (r Reply) Stderr() string {
	_, stderr, _ := strings.Cut(r.Text, "\n[stderr]\n")
	return strings.TrimRight(stderr, "\n")
}

var taskID = regexp.MustCompile(`\btask=(\S+)`)

// TaskID returns the ID on the first line, which must have one.
func (r Reply) TaskID() string {
	r.t.Helper()
	match := taskID.FindStringSubmatch(r.Status())
	r.require(match != nil, "task=ID on the first line")
	return match[1]
}

// Want requires a reply that is no error, Is status (any, if empty) and
// contains each of parts.
func (r Reply) Want(status string, parts ...string) Reply {
	r.t.Helper()
	r.require(!r.IsError, "no error")
	r.require(r.Is(status), "status %q", status)
	return r.contains(parts)
}

// WantError requires an isError reply that contains each of parts.
func (r Reply) WantError(parts ...string) Reply {
	r.t.Helper()
	r.require(r.IsError, "an error")
	return r.contains(parts)
}

// WantOutput requires "exit 0" with exactly this Stdout and no Stderr.
func (r Reply) WantOutput(stdout string) Reply {
	r.t.Helper()
	r.Want("exit 0")
	r.require(r.Stdout() == strings.TrimRight(stdout, "\n") && r.Stderr() == "", "exactly the output %q", stdout)
	return r
}

// WantMatch requires text that matches a regexp.
func (r Reply) WantMatch(pattern string) Reply {
	r.t.Helper()
	r.require(regexp.MustCompile(pattern).MatchString(r.Text), "a match for %q", pattern)
	return r
}

// WantNot requires text that contains none of parts.
func (r Reply) WantNot(parts ...string) Reply {
	r.t.Helper()
	for _, part := range parts {
		r.require(!strings.Contains(r.Text, part), "no %q", part)
	}
	return r
}

func (r Reply) contains(parts []string) Reply {
	r.t.Helper()
	for _, part := range parts {
		r.require(strings.Contains(r.Text, part), "%q in the text", part)
	}
	return r
}

func (r Reply) require(ok bool, format string, args ...any) {
	r.t.Helper()
	if !ok {
		r.t.Fatalf("%s\nwant %s, got (isError=%v):\n%.3000s", r.describeCall(), fmt.Sprintf(format, args...), r.IsError, r.Text)
	}
}

func (r Reply) describeCall() string {
	return fmt.Sprintf("%s %.400s", r.call["name"], fmt.Sprint(r.call["arguments"]))
}
