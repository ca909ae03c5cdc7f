package dial

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"unicode"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// Transient reports whether err is network trouble that may pass, as opposed to a refused login or key.
func Transient(err error) bool {
	e, ok := errors.AsType[*NetworkError](err)
	return ok && !e.lasting
}

// NetworkError says that no SSH connection could be made, or that it broke before the login ended.
type NetworkError struct {
	Host        *hosts.Host
	Cause, Cure string
	lasting     bool
	beforeLogin bool // the host itself had asked for nothing
}

func (e *NetworkError) Error() string {
	return fmt.Sprintf("%s: %s. %s", e.Host.Name, e.Cause, e.Cure)
}

// unreachable explains why no byte stream to h could be had.
func unreachable(h *hosts.Host, err error) *NetworkError {
	e := &NetworkError{Host: h, Cure: "Check that the host is up, its HostName and Port, and any VPN or firewall"}
	dns, _ := errors.AsType[*net.DNSError](err)
	refusal, _ := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case dns != nil && strings.EqualFold(h.Name, h.HostName) && (dns.IsNotFound || !strings.Contains(h.Name, ".")):
		e.Cause = "this is neither an alias with a HostName in the SSH config nor a name that DNS resolves"
		e.Cure, e.lasting = "Call ssh_list_hosts to see the aliases", dns.IsNotFound
	case dns != nil:
		e.Cause = fmt.Sprintf("the DNS name %s does not resolve (%s)", h.HostName, dns.Err)
		e.Cure, e.lasting = "Check its spelling and any VPN; ssh_list_hosts shows the aliases", dns.IsNotFound
	case refusal != nil:
		e.Cause = fmt.Sprintf("the jump host %s cannot reach %s (%s)", h.Jump.Name, h.Address(), oneLine(refusal.Message))
		if e.lasting = refusal.Reason == ssh.Prohibited; e.lasting {
			e.Cure = "Its sshd must allow that with AllowTcpForwarding and PermitOpen"
		}
	case errors.As(err, new(timeoutError)):
		e.Cause = fmt.Sprintf("connecting to %s timed out: %v", h.Address(), err)
	case errors.Is(err, syscall.ECONNREFUSED):
		e.Cause, e.Cure = "connection refused at "+h.Address(), "Check that sshd runs there, and the Port"
	default:
		e.Cause = fmt.Sprintf("cannot connect to %s (%v)", h.Address(), err)
	}
	return e
}

// JumpError says that a host is out of reach because its jump host is.
type JumpError struct {
	Host *hosts.Host
	Err  error
}

func (e *JumpError) Error() string { return fmt.Sprintf("%s: jump host %v", e.Host.Name, e.Err) }
func (e *JumpError) Unwrap() error { return e.Err }

// LoginError says that the host was reached but the login failed.
type LoginError struct {
	Host  *hosts.Host
	Cause string
	Tried []string // each key and method, with what became of it
	Cure  string
}

func (e *LoginError) Error() string {
	cure := cmp.Or(e.Cure, fmt.Sprintf("Check User and IdentityFile, or load the key with ssh-add; then run \"sshmcp check %s\"", e.Host.Alias))
	return fmt.Sprintf("%s: login as %s failed: %s (%s). %s", e.Host.Name, e.Host.User, e.Cause, strings.Join(e.Tried, "; "), cure)
}

// UnknownHostError says that a host's key is not in known_hosts and that the person may choose to trust it.
// With jump hosts, Host is the hop that showed the key.
type UnknownHostError struct {
	Host        *hosts.Host
	KeyType     string
	Fingerprint string
	trust       func() error
}

func (e *UnknownHostError) Error() string {
	return fmt.Sprintf("%s: the host key of %s is unknown (%s %s). To trust it, the person can run \"sshmcp check %s\" in a terminal",
		e.Host.Name, e.Host.Address(), e.KeyType, e.Fingerprint, e.Host.Alias)
}

// Question is what the person is asked before Trust.
func (e *UnknownHostError) Question() string {
	return fmt.Sprintf("The host %s (%s, port %d) is not known yet. Its key's fingerprint is\n%s\nTrust it, and add it to known_hosts?",
		e.Host.Name, e.Host.HostName, e.Host.Port, e.Fingerprint)
}

// Trust records the person's decision to trust the key. Dial again afterwards.
func (e *UnknownHostError) Trust() error { return e.trust() }

// HostKeyError says that a host's key has changed, is revoked, or is unknown under
// StrictHostKeyChecking yes. It is final: only the person, outside sshmcp, can mend it.
type HostKeyError struct {
	Host        *hosts.Host
	Cause, Cure string
}

func (e *HostKeyError) Error() string {
	return fmt.Sprintf("%s: %s. No credential was sent. %s", e.Host.Name, e.Cause, e.Cure)
}

// beyondGoError names what a native dial met that only OpenSSH can do.
type beyondGoError string

func (b beyondGoError) Error() string { return string(b) + " needs OpenSSH" }

// oneLine makes the end of what a server or a program said fit for an error message.
func oneLine(s string) string {
	words := strings.FieldsFunc(s, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) })
	line := []rune(strings.TrimSuffix(strings.Join(words, " "), "."))
	return string(line[max(len(line)-500, 0):])
}
