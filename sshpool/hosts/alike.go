package hosts

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// Starting ssh is most of what a new host costs this machine, and the hosts of a
// fleet differ in little but their addresses. So hosts that get the same config
// lines, apart from HostName, Port and User, share one run of ssh -G.

const octet = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`

// printedAsWritten gives the values that ssh -G leaves alone. It rewrites other
// spellings, such as capitals, 10.1 for 10.0.0.1, or a port's name.
var printedAsWritten = map[string]*regexp.Regexp{
	"hostname": regexp.MustCompile(`^([a-z][a-z\d_.-]*|(` + octet + `\.){3}` + octet + `)$`),
	"port":     regexp.MustCompile(`^[1-9]\d{0,4}$`),
	"user":     regexp.MustCompile(`^\w[\w.@-]*$`),
}

// expandedLater are the keywords whose tokens ssh -G prints as they are.
var expandedLater = []string{"identityfile", "certificatefile", "proxycommand"}

// askOnce gives what ssh -G would print, and runs it only for the first of like hosts.
func (v *view) askOnce(ssh openSSH, spec Spec, jumps string) (settings, error) {
	own, shared := v.source.divide(spec)
	if own == nil || !isCompiled(ssh.program) {
		set, _, err := ssh.ask(spec.args(jumps))
		return set, err
	}
	var set settings
	var err error
	first, isLater := v.firsts.LoadOrStore(jumps+"\n"+shared, sync.OnceValue(func() settings {
		var files []string
		set, files, err = ssh.ask(spec.args(jumps))
		// Another build of ssh may have a system config that we know nothing of, and an old one takes comments for names.
		if err != nil || set.fromOldSSH() || !slices.Equal(files, v.source.filesRead()) || !maps.EqualFunc(set, set.with(own), slices.Equal) {
			return nil
		}
		return set
	}))
	model := first.(func() settings)()
	switch {
	case !isLater:
	case model == nil || strings.Contains(model.get("proxyjump"), own.get("hostname")): // ssh may take that for a loop.
		set, _, err = ssh.ask(spec.args(jumps))
	default:
		set = model.with(own)
	}
	return set, err
}

// divide returns a host's own HostName, Port and User, and the other lines that apply
// to it. It returns nil if anything else could make ssh tell this host from another.
func (s *source) divide(spec Spec) (own settings, shared string) {
	// To ssh, the ? of a pattern is one byte.
	if s.err != nil || utf8.RuneCountInString(spec.Name) != len(spec.Name) {
		return nil, ""
	}
	own = settings{}
	if spec.User != "" {
		own["user"] = []string{spec.User}
	}
	if spec.Port != 0 {
		own["port"] = []string{strconv.Itoa(spec.Port)}
	}
	var text strings.Builder
	applies := map[*line]bool{nil: true}
	for _, l := range s.lines {
		switch {
		case l.keyword == "match" && !strings.EqualFold(l.rest, "all"), strings.HasPrefix(l.keyword, "canonical"):
			return nil, ""
		case !applies[l.under]:
		case l.opensBlock():
			if MatchList(l.patterns(), spec.Name) {
				applies[l] = true
			}
		case printedAsWritten[l.keyword] != nil:
			if own[l.keyword] == nil {
				own[l.keyword] = []string{l.rest}
			}
		case strings.Contains(l.rest, "%") && !slices.Contains(expandedLater, l.keyword):
			return nil, ""
		case l.keyword == "ignoreunknown": // It also covers other hosts' lines, from its place on.
			fmt.Fprintln(&text, l.keyword, l.file, l.number)
		default:
			text.WriteString(l.keyword + " " + l.rest + "\n")
		}
	}
	if own["hostname"] == nil {
		own["hostname"] = []string{"%h"}
	}
	own["hostname"][0] = strings.ReplaceAll(own["hostname"][0], "%h", spec.Name)
	for keyword, values := range own {
		if !printedAsWritten[keyword].MatchString(values[0]) {
			return nil, ""
		}
	}
	// A default port or user can come only from a host that has none either.
	return own, text.String() + strings.Join(slices.Sorted(maps.Keys(own)), " ")
}

// isCompiled is false for a script that stands in for ssh, and may treat each host in its own way.
func isCompiled(program string) bool {
	file, err := os.Open(program)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 64))
	return bytes.IndexByte(head, 0) >= 0
}
