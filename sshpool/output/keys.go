package output

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// keyCodes has what an xterm sends for tmux's key names, in lower case.
var keyCodes = map[string]string{
	"enter": "\r", "return": "\r", "tab": "\t", "btab": "\x1b[Z", "space": " ", "escape": "\x1b", "esc": "\x1b",
	"bspace": "\x7f", "backspace": "\x7f", "dc": "\x1b[3~", "delete": "\x1b[3~", "ic": "\x1b[2~", "insert": "\x1b[2~",
	"ppage": "\x1b[5~", "pageup": "\x1b[5~", "pgup": "\x1b[5~", "npage": "\x1b[6~", "pagedown": "\x1b[6~", "pgdn": "\x1b[6~",
	"f1": "\x1bOP", "f2": "\x1bOQ", "f3": "\x1bOR", "f4": "\x1bOS", "f5": "\x1b[15~", "f6": "\x1b[17~",
	"f7": "\x1b[18~", "f8": "\x1b[19~", "f9": "\x1b[20~", "f10": "\x1b[21~", "f11": "\x1b[23~", "f12": "\x1b[24~",
	"c-space": "\x00",
}

// cursorKeys have a prefix that the program chooses.
var cursorKeys = map[string]string{"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}

// Key returns the bytes that a key sends, by its tmux name.
func (s *Screen) Key(name string) (string, error) {
	lower := strings.ToLower(name)
	if code, ok := keyCodes[lower]; ok {
		return code, nil
	}
	if letter, ok := cursorKeys[lower]; ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.appKeys {
			return "\x1bO" + letter, nil
		}
		return "\x1b[" + letter, nil
	}
	switch {
	case utf8.RuneCountInString(name) == 1:
		return name, nil
	case len(name) == 3 && strings.HasPrefix(lower, "c-") && lower[2] >= '@' && lower[2] <= 'z':
		return string(rune(lower[2] & 0x1f)), nil
	case strings.HasPrefix(lower, "m-"):
		if code, err := s.Key(name[2:]); err == nil {
			return "\x1b" + code, nil
		}
	}
	return "", fmt.Errorf("unknown key %q, so nothing was typed. Use a character or a tmux name: "+
		"Enter, Tab, Escape, Space, BSpace, DC, Up, Down, Left, Right, Home, End, PPage, NPage, F1 to F12, C-c, M-x", name)
}
