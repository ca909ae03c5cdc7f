package hosts

import (
	"errors"
	"fmt"
	"strings"
)

// line is one directive of a config file. Lines are parsed here because kevinburke/ssh_config
// hides the files of an Include, and refuses a whole config for most kinds of Match.
type line struct {
	file    string
	number  int
	keyword string   // in lower case
	rest    string   // what follows the keyword, as written
	args    []string // rest split into words, without quotes or comment

	// under is the Host or Match line that governs this one, or nil.
	// For a Host or Match line, it is the one that governs the Include of its file.
	under *line
}

func (l *line) errorf(format string, args ...any) error {
	return fmt.Errorf("%s line %d: %w", l.file, l.number, fmt.Errorf(format, args...))
}

func (l *line) opensBlock() bool { return l.keyword == "host" || l.keyword == "match" }

// parse fills l from text by OpenSSH's rules. A blank line or a comment leaves keyword empty.
func (l *line) parse(text string) (err error) {
	const space = " \t\r\f"
	text = strings.Trim(text, space)
	if text == "" || text[0] == '#' {
		return nil
	}
	end := strings.IndexAny(text, space+"=")
	if end < 0 {
		return l.errorf("%.40q has no value", text)
	}
	l.keyword = strings.ToLower(strings.Trim(text[:end], `"`))
	l.rest = strings.TrimLeft(strings.TrimPrefix(strings.TrimLeft(text[end:], space), "="), space)
	if l.args, err = splitWords(l.rest); err != nil {
		return l.errorf("%w", err)
	}
	return nil
}

// splitWords follows ssh, not a shell: a backslash escapes only quotes, itself and a space, so Windows paths stay whole.
func splitWords(s string) ([]string, error) {
	var words []string
	for {
		if s = strings.TrimLeft(s, " \t"); s == "" || s[0] == '#' {
			return words, nil
		}
		var word []byte
		var quote byte
		for ; s != "" && (quote != 0 || s[0] != ' ' && s[0] != '\t'); s = s[1:] {
			switch c := s[0]; {
			case c == '\\' && len(s) > 1 && (strings.IndexByte(`'"\`, s[1]) >= 0 || quote == 0 && s[1] == ' '):
				s = s[1:]
				word = append(word, s[0])
			case quote == 0 && (c == '"' || c == '\''):
				quote = c
			case quote != 0 && c == quote:
				quote = 0
			default:
				word = append(word, c)
			}
		}
		if quote != 0 {
			return nil, errors.New("a quote is not closed")
		}
		words = append(words, string(word))
	}
}
