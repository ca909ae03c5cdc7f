package hosts

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
)

const maxSpec = 512

// Spec is a host as a caller writes it. User and Port are zero when left out.
type Spec struct {
	User, Name string
	Port       int
}

// ParseSpec reads an alias or [user@]hostname[:port]. Both names end up in ssh's arguments
// and, through tokens, in the config's shell commands, so only harmless characters pass.
func ParseSpec(s string) (Spec, error) {
	spec, err := splitSpec(s)
	if err != nil {
		return Spec{}, fmt.Errorf("%.80q is not a valid host: %w. Give an alias from ssh_list_hosts, or [user@]hostname[:port]", s, err)
	}
	return spec, nil
}

func splitSpec(s string) (spec Spec, err error) {
	if len(s) > maxSpec {
		return spec, fmt.Errorf("it is longer than %d bytes", maxSpec)
	}
	if strings.Contains(s, "://") {
		return spec, errors.New("it is a URL")
	}
	if at := strings.LastIndexByte(s, '@'); at >= 0 {
		spec.User, s = s[:at], s[at+1:]
		// Directory accounts and privileged-access gateways put these inside user names.
		if err := checkWord("user name", spec.User, `@:#\+=`); err != nil {
			return spec, err
		}
		if strings.HasSuffix(spec.User, `\`) {
			return spec, errors.New("the user name ends in a backslash")
		}
	}
	name, port, hasPort := strings.Cut(s, ":")
	if inner, ok := strings.CutPrefix(s, "["); ok {
		if name, port, ok = strings.Cut(inner, "]"); !ok {
			return spec, errors.New("a ] is missing")
		}
		if port, hasPort = strings.CutPrefix(port, ":"); !hasPort && port != "" {
			return spec, errors.New("only :port can follow ]")
		}
	} else if strings.Contains(port, ":") {
		name, hasPort = s, false
	}
	if hasPort {
		if spec.Port, err = parsePort(port); err != nil {
			return spec, err
		}
	}
	spec.Name = name
	if strings.Contains(name, "..") {
		return spec, errors.New("the name has two dots in a row")
	}
	if !strings.Contains(name, ":") {
		return spec, checkWord("name", name, "+/=")
	}
	if _, err := netip.ParseAddr(name); err != nil {
		return spec, errors.New("it has several colons but is no IPv6 address")
	}
	// The zone is free text. The 0 stands in front because an address may start with a colon.
	return spec, checkWord("address", "0"+name, ":%")
}

// checkWord accepts letters, digits, dots, underscores and, after the first place, hyphens and inner.
func checkWord(what, word, inner string) error {
	if word == "" {
		return fmt.Errorf("the %s is empty", what)
	}
	for i, r := range word {
		switch {
		case unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) || r == '.' || r == '_':
		case i == 0:
			return fmt.Errorf("the %s starts with %q", what, r)
		case r != '-' && !strings.ContainsRune(inner, r):
			return fmt.Errorf("the %s contains %q", what, r)
		}
	}
	return nil
}

func parsePort(s string) (int, error) {
	port, err := strconv.ParseUint(s, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("the port %.20q is not a number from 1 to 65535", s)
	}
	return int(port), nil
}

// args returns the ssh arguments that name s, with -J jumps unless that is empty.
func (s Spec) args(jumps string) []string {
	var args []string
	if s.User != "" {
		args = append(args, "-l", s.User)
	}
	if s.Port != 0 {
		args = append(args, "-p", strconv.Itoa(s.Port))
	}
	if jumps != "" {
		args = append(args, "-J", jumps)
	}
	return append(args, "--", s.Name)
}
