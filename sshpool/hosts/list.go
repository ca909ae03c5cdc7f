package hosts

import (
	"cmp"
	"slices"
	"strings"
)

// Alias is a name that a Host line spells out, with what the blocks that name it state.
type Alias struct{ Name, HostName, User, Port, Jump string }

// Aliases returns the concrete aliases in file order, following Includes. It starts no process.
func (c *Config) Aliases() ([]Alias, error) {
	v := c.load()
	if v.source.err != nil {
		return nil, v.source.err
	}
	return slices.Clone(v.aliases()), nil
}

func (s *source) aliases() []Alias {
	var aliases []Alias
	index := map[string]int{}
	named := map[*line][]int{} // the aliases that each Host line spells out
	for _, l := range s.lines {
		if l.keyword == "host" {
			for _, name := range l.concreteNames() {
				if _, ok := index[name]; !ok {
					index[name] = len(aliases)
					aliases = append(aliases, Alias{Name: name})
				}
				named[l] = append(named[l], index[name])
			}
		} else if len(l.args) > 0 {
			for _, i := range named[l.under] {
				aliases[i].note(l.keyword, l.args[0])
			}
		}
	}
	return aliases
}

// concreteNames returns the names on a Host line that a caller could use to reach its block.
func (l *line) concreteNames() []string {
	exceptions := []string{"*"}
	for _, pattern := range l.args {
		if strings.HasPrefix(pattern, "!") {
			exceptions = append(exceptions, pattern)
		}
	}
	return slices.DeleteFunc(slices.Clone(l.args), func(name string) bool {
		for outer := l.under; outer != nil; outer = outer.under {
			if outer.keyword == "host" && !MatchList(outer.args, name) {
				return true
			}
		}
		spec, err := splitSpec(name)
		return err != nil || spec.Name != name || !MatchList(exceptions, name)
	})
}

func (a *Alias) note(keyword, value string) {
	switch keyword {
	case "hostname":
		a.HostName = cmp.Or(a.HostName, tokens{"%h": a.Name, "%%": "%"}.text(value))
	case "user":
		a.User = cmp.Or(a.User, value)
	case "port":
		a.Port = cmp.Or(a.Port, value)
	case "proxyjump":
		a.Jump = cmp.Or(a.Jump, value)
	}
}
