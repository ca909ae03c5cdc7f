package testbed

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// DefaultAlias names every server until Host.As gives it another name.
const DefaultAlias = "web1"

const loopback = "127.0.0.1"

// A Host is an entry of an SSH config. It is a value: change a copy freely.
type Host struct {
	Alias    string
	Hostname string
	Port     int
	User     string
	KeyFile  string          // the IdentityFile; empty for none
	HostKeys []ssh.PublicKey // what known_hosts lists; empty for an unknown host
	Lines    []string        // further config lines, which win over the rest

	personal bool // the person's own server, reached with their own keys
}

// AnyHost returns the server that TEST_SSH_HOST names, or else a plain sshd.
func AnyHost(t TB) Host {
	t.Helper()
	name := os.Getenv("TEST_SSH_HOST")
	if name == "" {
		return Start(t, Options{}).Host
	}
	port, err := strconv.Atoi(cmp.Or(os.Getenv("TEST_SSH_PORT"), "22"))
	if err != nil {
		t.Fatalf("TEST_SSH_PORT must be a port number: %v", err)
	}
	user := cmp.Or(os.Getenv("TEST_SSH_USER"), os.Getenv("USER"), "root")
	host := Host{Alias: DefaultAlias, Hostname: name, Port: port, User: user, personal: true}
	if agent := os.Getenv("SSH_AUTH_SOCK"); agent != "" {
		host = host.With(fmt.Sprintf("IdentityAgent %q", agent))
	}
	return host
}

// As returns the host under another alias.
func (h Host) As(alias string) Host {
	h.Alias = alias
	return h
}

// With returns the host with further config lines, such as "ProxyJump gate".
func (h Host) With(lines ...string) Host {
	h.Lines = slices.Concat(h.Lines, lines)
	return h
}

// Addr returns "hostname:port".
func (h Host) Addr() string {
	return net.JoinHostPort(h.Hostname, strconv.Itoa(h.Port))
}

// WriteConfig writes the files config and known_hosts into dir, and returns the
// path of the first. The text of extra goes after the hosts' entries.
func WriteConfig(t TB, dir, extra string, hosts ...Host) string {
	t.Helper()
	var config, known strings.Builder
	knownPath := filepath.Join(dir, "known_hosts")
	isolated := []string{"*"}
	for _, h := range hosts {
		fmt.Fprintf(&config, "Host %s\n", h.Alias)
		for _, line := range h.Lines {
			fmt.Fprintf(&config, "  %s\n", line)
		}
		fmt.Fprintf(&config, "  HostName %s\n  Port %d\n  User %s\n", h.Hostname, h.Port, h.User)
		if h.personal {
			isolated = append(isolated, "!"+h.Alias)
		}
		if h.KeyFile != "" {
			fmt.Fprintf(&config, "  IdentityFile %q\n", h.KeyFile)
		}
		for _, key := range h.HostKeys {
			fmt.Fprintln(&known, knownhosts.Line([]string{h.Addr()}, key))
		}
	}
	// ssh finds ~ through passwd, so a private HOME alone would not keep it
	// from the real keys and known_hosts.
	fmt.Fprintf(&config, "%s\nHost %s\n  UserKnownHostsFile %q\n  GlobalKnownHostsFile /dev/null\n  IdentityFile %q\n",
		extra, strings.Join(isolated, " "), knownPath, filepath.Join(dir, "id_ed25519"))
	WriteFile(t, knownPath, known.String(), 0o600)
	return WriteFile(t, filepath.Join(dir, "config"), config.String(), 0o600)
}

// NewKey writes a key of type "ed25519", "ecdsa" or "rsa" to path and path.pub.
func NewKey(t TB, keyType, path string) ssh.Signer {
	t.Helper()
	var key crypto.PrivateKey
	var err error
	switch keyType {
	case "ed25519":
		_, key, err = ed25519.GenerateKey(rand.Reader)
	case "ecdsa":
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case "rsa":
		key, err = rsa.GenerateKey(rand.Reader, 2048)
	default:
		err = fmt.Errorf("key type %q is not ed25519, ecdsa or rsa", keyType)
	}
	check(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	check(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	check(t, err)
	WriteFile(t, path, string(pem.EncodeToMemory(block)), 0o600)
	WriteFile(t, path+".pub", string(ssh.MarshalAuthorizedKey(signer.PublicKey())), 0o644)
	return signer
}

// FreePort returns a loopback port on which nothing listens. It lies below the
// kernel's ephemeral range, so no outgoing connection takes it meanwhile.
func FreePort(t TB) (port int) {
	t.Helper()
	Eventually(t, "a port is free", func() bool {
		port = 10000 + mathrand.IntN(22000)
		listener, err := net.Listen("tcp", Host{Hostname: loopback, Port: port}.Addr())
		return err == nil && listener.Close() == nil
	})
	return port
}

func listen(t TB) (net.Listener, int) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	check(t, err)
	return listener, listener.Addr().(*net.TCPAddr).Port
}
