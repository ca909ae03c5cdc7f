package tools

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
)

// reply is what a handler returns.
type reply struct {
	text    string
	isError bool
	// outcome is for the audit log, and so holds no output.
	outcome string
	// pending is set if the work waits for something, perhaps for the person.
	pending bool

	image     []byte
	imageType string
}

func say(format string, values ...any) (reply, error) {
	return reply{text: fmt.Sprintf(format, values...)}, nil
}

// render turns a handler's outcome into the result.
func (c *call) render(answer reply, err error) *mcp.CallToolResult {
	if needed, ok := errors.AsType[*inputNeededError](err); ok {
		return needed.result
	}
	if err != nil {
		answer = reply{text: sentence(err.Error()), isError: true, pending: true}
	}
	if answer.pending {
		c.warnings = append(c.warnings, c.openQuestions()...)
	}
	if c.target.Remote != nil {
		c.warnings = append(c.warnings, c.target.Remote.News()...)
	}
	if len(c.warnings) > 0 {
		// On the first line, where no output can forge it.
		first, rest, _ := strings.Cut(answer.text, "\n")
		answer.text = first + " [" + strings.Join(c.warnings, "; ") + "]\n" + rest
	}
	result := mcp.NewToolResultText(answer.text)
	if result.IsError = answer.isError; answer.image != nil {
		result.Content = append(result.Content, mcp.NewImageContent(base64.StdEncoding.EncodeToString(answer.image), answer.imageType))
	}
	return result
}

func sentence(text string) string {
	if strings.Contains(text, "\n") || strings.HasSuffix(text, ".") {
		return text
	}
	return text + "."
}

func plural(count int, noun string) string {
	if count == 1 {
		return noun
	}
	return noun + "s"
}

// flatten puts text on one line.
func flatten(text string) string { return strings.Join(strings.Fields(text), " ") }
