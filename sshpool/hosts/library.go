package hosts

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kevinburke/ssh_config"
)

// library resolves hosts where no ssh is installed.
type library struct{ config *ssh_config.Config }

var (
	oneWord    = regexp.MustCompile(`^[^\n]+$`)
	manyWords  = regexp.MustCompile(`^\S+(\n\S+)*$`)
	yesOrNo    = regexp.MustCompile(`^(?i:yes|no|true|false)$`)
	count      = regexp.MustCompile(`^\d{1,5}$`)
	interval   = regexp.MustCompile(`^(\d{1,6}|(\d{1,6}[hms])+|none)$`)
	algorithms = regexp.MustCompile(`^\w[\w@.,-]*$`) // no +, - or ^, which build on ssh's own defaults
	untokened  = regexp.MustCompile(`^[^\n%$]+$`)
)

// understood gives the form of each keyword that the library path honours, with a newline between words.
var understood = map[string]*regexp.Regexp{
	"hostname": oneWord, "user": untokened, "port": count, "hostkeyalias": oneWord,
	"proxyjump": oneWord, "proxycommand": oneWord, "controlpath": oneWord,
	"addressfamily":  regexp.MustCompile(`^(any|inet6?)$`),
	"connecttimeout": interval, "serveraliveinterval": interval, "serveralivecountmax": count,
	"ciphers": algorithms, "kexalgorithms": algorithms, "macs": algorithms,
	"hostkeyalgorithms": algorithms, "pubkeyacceptedalgorithms": algorithms, "casignaturealgorithms": algorithms,
	"stricthostkeychecking": regexp.MustCompile(`^(yes|no|true|false|off|ask|accept-new)$`),
	"userknownhostsfile":    manyWords, "globalknownhostsfile": manyWords,
	"hashknownhosts": yesOrNo, "nohostauthenticationforlocalhost": yesOrNo,
	"identityfile": oneWord, "certificatefile": oneWord, "identitiesonly": yesOrNo, "identityagent": oneWord,
	"forwardagent": oneWord, "batchmode": yesOrNo, "numberofpasswordprompts": count,
	"preferredauthentications": algorithms, "pubkeyauthentication": yesOrNo,
	"passwordauthentication": yesOrNo, "kbdinteractiveauthentication": yesOrNo,
	"sendenv": regexp.MustCompile(`^[\w*?]+(\n[\w*?]+)*$`),
	"setenv":  regexp.MustCompile(`^\w+=[^\s%$]*(\n\w+=[^\s%$]*)*$`),
}

// withoutEffect are keywords that change nothing about a connection made without ssh.
var withoutEffect = strings.Fields(`addkeystoagent checkhostip clearallforwardings compression connectionattempts
	controlmaster controlpersist dynamicforward escapechar exitonforwardfailure forwardx11 forwardx11trusted
	gssapiauthentication gssapidelegatecredentials ignoreunknown include ipqos localcommand localforward loglevel
	permitlocalcommand protocol remotecommand remoteforward requesttty tcpkeepalive updatehostkeys usekeychain
	visualhostkey xauthlocation`)

// library hands the config to kevinburke/ssh_config with Includes already in place,
// as it misreads many of those, and only if it reads every other line as ssh does.
func (s *source) library() (*library, error) {
	if s.err != nil {
		return nil, s.err
	}
	var text strings.Builder
	var block *line
	for _, l := range s.lines {
		if !libraryReads(l) {
			return nil, l.errorf("this %s line cannot be read reliably without ssh. Install the OpenSSH client, or simplify the line", l.keyword)
		}
		if understood[l.keyword] == nil {
			continue
		}
		if l.under != block {
			block = l.under
			fmt.Fprintln(&text, "Host", strings.Join(block.patterns(), " "))
		}
		fmt.Fprintln(&text, l.keyword, l.rest)
	}
	config, err := ssh_config.DecodeBytes([]byte(text.String()))
	return &library{config}, err
}

// patterns returns the hosts that a block is for. A nil block and Match all are for every host.
func (l *line) patterns() []string {
	if l == nil || l.keyword == "match" {
		return []string{"*"}
	}
	return l.args
}

func libraryReads(l *line) bool {
	value := strings.Join(l.args, "\n")
	switch {
	case l.opensBlock() && !slices.Equal(l.under.patterns(), []string{"*"}):
		return false // it would need two conditions at once
	case l.keyword == "match":
		return strings.EqualFold(value, "all")
	case l.keyword == "host":
		return manyWords.MatchString(value) && !strings.ContainsAny(value, `?#="`) // its ? also matches nothing
	case l.keyword == "include":
		return !strings.ContainsAny(value, "%$") // versions of ssh disagree on these
	case understood[l.keyword] == nil:
		return slices.Contains(withoutEffect, l.keyword)
	case l.keyword == "proxycommand":
		value = l.rest
	case l.keyword == "port":
		if _, err := parsePort(value); err != nil {
			return false
		}
	}
	alone, err := ssh_config.DecodeBytes([]byte(l.keyword + " " + l.rest + "\n"))
	if err != nil {
		return false
	}
	read, _ := alone.Get("any", l.keyword)
	return understood[l.keyword].MatchString(value) && read == strings.ReplaceAll(value, "\n", " ")
}

// settings returns what ssh -G would print.
func (lib *library) settings(spec Spec, jumps string) settings {
	set := settings{}
	first := func(keyword string, values ...string) {
		proxied := strings.HasPrefix(keyword, "proxy") && (set["proxyjump"] != nil || set["proxycommand"] != nil)
		if set[keyword] == nil && values[0] != "" && !proxied {
			set[keyword] = values
		}
	}
	first("user", spec.User)
	first("proxyjump", jumps)
	if spec.Port != 0 {
		first("port", strconv.Itoa(spec.Port))
	}
	for _, block := range lib.config.Hosts {
		if !block.Matches(spec.Name) {
			continue
		}
		for _, node := range block.Nodes {
			switch kv, _ := node.(*ssh_config.KV); {
			case kv == nil:
			case kv.Key == "identityfile" || kv.Key == "certificatefile":
				set[kv.Key] = append(set[kv.Key], kv.Value)
			case kv.Key == "sendenv":
				set[kv.Key] = append(set[kv.Key], strings.Fields(kv.Value)...)
			case kv.Key == "setenv":
				first(kv.Key, strings.Fields(kv.Value)...)
			default:
				first(kv.Key, kv.Value)
			}
		}
	}
	for keyword, value := range map[string]string{
		"hostname": "%h", "user": account().Username, "port": "22", "serveralivecountmax": "3", "stricthostkeychecking": "ask",
		"pubkeyauthentication": "yes", "passwordauthentication": "yes", "kbdinteractiveauthentication": "yes",
		"userknownhostsfile":   strings.Join(defaultUserKnownHosts, " "),
		"globalknownhostsfile": strings.Join(defaultGlobalKnownHosts(), " "),
	} {
		first(keyword, value)
	}
	first("identityfile", defaultIdentities...)
	set.expand(spec.Name)
	return set
}

// expand does the expansions that ssh -G does before it prints.
func (s settings) expand(name string) {
	s["hostname"][0] = strings.ToLower(tokens{"%h": name, "%%": "%"}.text(s["hostname"][0]))
	port, _ := parsePort(s.get("port"))
	t := (&Host{Name: name, HostName: s.get("hostname"), User: s.get("user"), Port: port, HostKeyAlias: s.get("hostkeyalias")}).tokens()
	s["userknownhostsfile"][0] = strings.Join(t.paths(strings.Fields(s.get("userknownhostsfile"))), " ")
	if forward := s.get("forwardagent"); yesOrNo.MatchString(forward) {
		s["forwardagent"][0] = strings.ToLower(forward)
	}
	for _, keyword := range []string{"controlpath", "identityagent", "forwardagent"} {
		s[keyword] = []string{t.path(cmp.Or(s[keyword]...))}
		if s[keyword][0] == "" {
			delete(s, keyword)
		}
	}
	for _, keyword := range []string{"connecttimeout", "serveraliveinterval"} {
		if d, err := time.ParseDuration(s.get(keyword)); err == nil {
			s[keyword][0] = strconv.Itoa(int(d.Seconds()))
		}
	}
}
