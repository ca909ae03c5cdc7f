package hosts

import (
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// account is the local user by passwd, which is where ssh looks, whatever HOME says.
var account = sync.OnceValue(func() *user.User {
	if u, err := user.Current(); err == nil {
		return u
	}
	return &user.User{HomeDir: os.Getenv("HOME"), Uid: strconv.Itoa(os.Getuid())}
})

// tokens maps the %x of ssh_config(5) to their values.
type tokens map[string]string

var (
	tokenPattern     = regexp.MustCompile(`%.`)
	pathTokenPattern = regexp.MustCompile(`%.|\$\{[^}]+\}`)
)

func localTokens() tokens {
	machine, _ := os.Hostname()
	short, _, _ := strings.Cut(machine, ".")
	return tokens{"%%": "%", "%d": account().HomeDir, "%u": account().Username, "%i": account().Uid, "%l": machine, "%L": short}
}

func (h *Host) tokens() tokens {
	t := localTokens()
	t["%h"], t["%n"], t["%p"], t["%r"] = h.HostName, h.Name, strconv.Itoa(h.Port), h.User
	t["%k"] = cmp.Or(h.HostKeyAlias, h.Name)
	sum := sha1.Sum([]byte(t["%l"] + t["%h"] + t["%p"] + t["%r"]))
	t["%C"] = hex.EncodeToString(sum[:])
	return t
}

// text expands the tokens in s.
func (t tokens) text(s string) string { return tokenPattern.ReplaceAllStringFunc(s, t.value) }

// path expands a leading ~, the tokens and ${VARIABLE} in s. os.Expand would also take $VARIABLE, which ssh leaves.
func (t tokens) path(s string) string {
	home := ""
	if rest, ok := strings.CutPrefix(s, "~"); ok {
		name, _, _ := strings.Cut(strings.ReplaceAll(rest, `\`, "/"), "/")
		if name == "" {
			home, s = account().HomeDir, rest
		} else if u, err := user.Lookup(name); err == nil {
			home, s = u.HomeDir, rest[len(name):]
		}
	}
	return home + pathTokenPattern.ReplaceAllStringFunc(s, t.value)
}

func (t tokens) paths(names []string) []string {
	var paths []string
	for _, name := range names {
		if path := t.path(name); name != "none" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (t tokens) value(token string) string {
	value, ok := t[token]
	if token[0] == '$' {
		value, ok = os.LookupEnv(token[2 : len(token)-1])
	}
	if !ok {
		return token
	}
	return value
}

// anyHostPath expands a path with no host at hand: what depends on the host becomes a *.
func anyHostPath(s string) string {
	t := localTokens()
	for _, letter := range "Chjknpr" {
		t["%"+string(letter)] = "*"
	}
	return t.path(s)
}
