package hosts

import (
	"net"
	"strconv"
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

// Address returns HostName and Port in the form that net.Dial takes.
func (h *Host) Address() string { return net.JoinHostPort(h.HostName, strconv.Itoa(h.Port)) }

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
