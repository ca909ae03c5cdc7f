package tools

import (
	"fmt"
	"reflect"
	"strings"
	"unicode"

	"github.com/sshmcp/sshmcp/sshpool/ask"
)

// maxShown bounds how many characters of one argument the person is shown.
const maxShown = 8000

// approvalQuestion shows the person the whole call, with nothing that could hide a part of it.
func (c *call) approvalQuestion(on []string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Allow %s on %s?\n", c.tool.name, strings.Join(on, ", "))
	if dir := c.target.Dir(); dir != "" {
		fmt.Fprintf(&text, "\nsession's directory: %s", visible(dir))
	}
	if c.job != nil {
		fmt.Fprintf(&text, "\nprogram: %s", visible(c.job.Title))
	}
	for _, f := range c.tool.fields {
		if value := reflect.Indirect(c.arguments.value.Elem().FieldByIndex(f.index)); value.IsValid() && (f.required || !value.IsZero()) && f.name != "host" {
			fmt.Fprintf(&text, "\n%s: %s", f.name, visible(fmt.Sprint(value)))
		}
	}
	return text.String()
}

// visible indents a value's further lines, and spells out what does not print, odd spaces included.
func visible(value string) string {
	shown := fmt.Sprintf("%.*s", maxShown, value)
	text := ask.Escape(shown, unicode.IsPrint)
	if hidden := len(value) - len(shown); hidden > 0 {
		text += fmt.Sprintf("\n… and %d MORE BYTES THAT ARE NOT SHOWN", hidden)
	}
	return strings.ReplaceAll(text, "\n", "\n    ")
}
