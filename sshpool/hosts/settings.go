package hosts

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// settings holds the values of each lower-case keyword, in the form that ssh -G prints.
type settings map[string][]string

// get returns the value of keyword, or "" if it has none.
func (s settings) get(keyword string) string {
	if values := s[keyword]; len(values) > 0 && values[0] != "none" {
		return values[0]
	}
	return ""
}

// on reports whether keyword is set to anything but no.
func (s settings) on(keyword string) bool {
	value := strings.ToLower(s.get(keyword))
	return value != "" && value != "no" && value != "false"
}

func (s settings) fromOldSSH() bool { return s.on("pubkeyacceptedkeytypes") }

// with returns a copy in which the keywords of other have their values.
func (s settings) with(other settings) settings {
	merged := maps.Clone(s)
	maps.Copy(merged, other)
	return merged
}

var openSSHOnly = []string{
	"PKCS11Provider", "KnownHostsCommand", "RevokedHostKeys", "VerifyHostKeyDNS", "ProxyUseFdpass",
	"BindAddress", "BindInterface", "HostbasedAuthentication", "GSSAPIKeyExchange",
}

func newHost(spec Spec, jumps string, set settings) *Host {
	number := func(keyword string) int { n, _ := strconv.Atoi(set.get(keyword)); return n }
	list := func(keyword string) []string {
		if set.get(keyword) == "" {
			return nil
		}
		return strings.Split(set.get(keyword), ",")
	}
	h := &Host{
		Name: spec.Name, HostName: set.get("hostname"), User: set.get("user"), Port: number("port"),
		Args:              spec.args(jumps),
		ProxyTemplate:     set.get("proxycommand"),
		ControlPath:       set.get("controlpath"),
		Network:           "tcp" + map[string]string{"inet": "4", "inet6": "6"}[set.get("addressfamily")],
		ConnectTimeout:    cmp.Or(time.Duration(number("connecttimeout"))*time.Second, DefaultTimeout),
		AliveInterval:     time.Duration(number("serveraliveinterval")) * time.Second,
		AliveCountMax:     number("serveralivecountmax"),
		Ciphers:           list("ciphers"),
		KeyExchanges:      list("kexalgorithms"),
		MACs:              list("macs"),
		HostKeyAlgorithms: list("hostkeyalgorithms"),
		KeyAlgorithms:     append(list("pubkeyacceptedalgorithms"), list("pubkeyacceptedkeytypes")...),
		CAAlgorithms:      list("casignaturealgorithms"),
		HostKeyAlias:      strings.ToLower(set.get("hostkeyalias")),
		HashKnownHosts:    set.on("hashknownhosts"),
		TrustLoopback:     set.on("nohostauthenticationforlocalhost"),
		Methods:           loginMethods(set),
		IdentitiesOnly:    set.on("identitiesonly"),
		BatchMode:         set.on("batchmode"),
		OldSSH:            set.fromOldSSH(),
		SetEnv:            set["setenv"],
		SendEnv:           set["sendenv"],
	}
	strict := set.get("stricthostkeychecking")
	h.StrictHostKeys = cmp.Or(map[string]string{"true": "yes", "false": "no", "off": "no"}[strict], strict)
	if i := slices.IndexFunc(openSSHOnly, func(k string) bool { return set.on(strings.ToLower(k)) }); i >= 0 {
		h.NeedsOpenSSH = openSSHOnly[i]
	}
	t := h.tokens()
	h.ProxyCommand, h.proxyJump = t.text(h.ProxyTemplate), t.text(set.get("proxyjump"))
	h.IdentityFiles, h.CertificateFiles = t.paths(set["identityfile"]), t.paths(set["certificatefile"])
	h.UserKnownHosts = splitPaths(set.get("userknownhostsfile"))
	h.GlobalKnownHosts = t.paths(splitPaths(set.get("globalknownhostsfile")))
	h.findAgents(set)
	h.key = fmt.Sprintf("%s#%.12x", h.Name, sha256.Sum256(fmt.Appendf(nil, "%q", set)))
	return h
}

func loginMethods(set settings) []string {
	asks := !set.on("batchmode") && set.get("numberofpasswordprompts") != "0"
	allowed := map[string]bool{
		"gssapi-with-mic":      set.on("gssapiauthentication"),
		"publickey":            set.on("pubkeyauthentication"),
		"keyboard-interactive": set.on("kbdinteractiveauthentication") && asks,
		"password":             set.on("passwordauthentication") && asks,
	}
	order := cmp.Or(set.get("preferredauthentications"), "gssapi-with-mic,publickey,keyboard-interactive,password")
	return slices.DeleteFunc(strings.Split(order, ","), func(method string) bool { return !allowed[method] })
}

func (h *Host) findAgents(set settings) {
	agent := "$SSH_AUTH_SOCK"
	if values := set["identityagent"]; len(values) > 0 && values[0] != "SSH_AUTH_SOCK" {
		agent = values[0]
	}
	socket := func(value string) string {
		if name, ok := strings.CutPrefix(value, "$"); ok {
			return os.Getenv(name)
		}
		return value
	}
	if agent == "none" {
		h.NoAgent = "IdentityAgent is none"
	} else if h.Agent = cmp.Or(socket(agent), platformAgent()); h.Agent == "" {
		h.NoAgent = agent[1:] + " is unset"
	}
	if forward := set.get("forwardagent"); forward == "yes" || forward == "true" {
		h.ForwardAgent = h.Agent
	} else if set.on("forwardagent") {
		h.ForwardAgent = socket(forward)
	}
}

func platformAgent() string {
	if os.PathSeparator == '\\' {
		return `\\.\pipe\openssh-ssh-agent`
	}
	return ""
}

// splitPaths undoes how ssh -G joins paths: with spaces, and no quotes.
// A word that does not look like the start of a path goes on with the one before.
func splitPaths(joined string) []string {
	var paths []string
	for word := range strings.FieldsSeq(joined) {
		word = strings.Replace(word, "__PROGRAMDATA__", os.Getenv("ProgramData"), 1)
		if len(paths) == 0 || filepath.IsAbs(word) || word[0] == '~' || strings.HasPrefix(word, "./") {
			paths = append(paths, word)
		} else {
			paths[len(paths)-1] += " " + word
		}
	}
	return paths
}
