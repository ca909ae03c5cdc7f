package hosts

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// DefaultTimeout is the connect timeout of a host whose config sets none.
const DefaultTimeout = 30 * time.Second

// Host is a name resolved to its settings, with paths and tokens expanded. It must not be changed.
type Host struct {
	Alias          string // as the caller wrote it
	Name           string // Alias without user and port
	HostName, User string
	Port           int
	Args           []string // the arguments that make ssh reach this host, but for -F

	Jump           *Host // the last hop before this one
	ProxyCommand   string
	ProxyTemplate  string // ProxyCommand as written, which the hosts behind one gateway share
	ControlPath    string
	Network        string // tcp, tcp4 or tcp6
	ConnectTimeout time.Duration
	AliveInterval  time.Duration // 0 if unset
	AliveCountMax  int

	// The algorithm lists are nil where the defaults apply.
	Ciphers, KeyExchanges, MACs, HostKeyAlgorithms, KeyAlgorithms, CAAlgorithms []string

	HostKeyAlias     string
	StrictHostKeys   string // yes, ask, accept-new or no
	UserKnownHosts   []string
	GlobalKnownHosts []string
	HashKnownHosts   bool
	TrustLoopback    bool // NoHostAuthenticationForLocalhost

	Methods          []string // the login methods that may be used, in order
	IdentityFiles    []string
	CertificateFiles []string
	IdentitiesOnly   bool
	BatchMode        bool
	Agent            string // the socket of the agent that logs in, if any
	NoAgent          string // otherwise, why there is none
	ForwardAgent     string // the socket of the agent to forward, if any
	SetEnv, SendEnv  []string

	// NeedsOpenSSH names a setting that only OpenSSH can honour, if there is one.
	NeedsOpenSSH string
	// OldSSH says that the installed ssh predates 8.5, which renamed PubkeyAcceptedKeyTypes.
	OldSSH bool

	proxyJump string
	key       string
}

var openSSHOnly = []string{
	"PKCS11Provider", "KnownHostsCommand", "RevokedHostKeys", "VerifyHostKeyDNS", "ProxyUseFdpass",
	"BindAddress", "BindInterface", "HostbasedAuthentication", "GSSAPIKeyExchange",
}

// defaultIdentities are the key files that ssh tries when the config names none.
var defaultIdentities = []string{"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ecdsa_sk", "~/.ssh/id_ed25519", "~/.ssh/id_ed25519_sk"}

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
		OldSSH:            set.on("pubkeyacceptedkeytypes"),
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

func (t tokens) paths(names []string) []string {
	var paths []string
	for _, name := range names {
		if path := t.path(name); name != "none" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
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

// Key is equal for two hosts that can share a connection.
func (h *Host) Key() string { return h.key }

// WithIdentity returns h with file as its first key, as ssh -i does.
func (h *Host) WithIdentity(file string) *Host {
	with, t := *h, h.tokens()
	file = t.path(file)
	with.IdentityFiles = append([]string{file}, h.IdentityFiles...)
	with.Args = append([]string{"-i", file}, h.Args...)
	with.ControlPath = "" // a live master has logged in with some other key
	with.key += " -i " + file
	return &with
}
