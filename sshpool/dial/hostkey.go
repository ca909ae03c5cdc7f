package dial

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// approval is a host key that the person chose to trust.
type approval struct{ name, fingerprint string }

// keyCheck judges the host key of one connection.
type keyCheck struct {
	*attempt
	known []knownKey
	bare  []knownKey // filed without the port, which ssh accepts when the port has no key of its own

	// The ssh package calls check from a goroutine of its own, and again at each rekeying.
	accepted ssh.PublicKey
	verdict  atomic.Pointer[error] // nil until a key has been judged
	doubted  atomic.Bool           // the key has changed, and StrictHostKeyChecking no lets it pass
}

func (a *attempt) newKeyCheck() (k *keyCheck, err error) {
	h := a.host
	k = &keyCheck{attempt: a}
	if k.known, err = a.knownKeys(h, knownName(h)); err != nil {
		return nil, err
	}
	if h.HostKeyAlias == "" && h.Port != 22 && k.filed() == nil {
		k.bare, err = a.knownKeys(h, strings.ToLower(h.HostName))
	}
	return k, err
}

// filed returns a key of the host's own that is on file, if any.
func (k *keyCheck) filed() *knownKey {
	if i := slices.IndexFunc(k.known, func(known knownKey) bool { return known.marker == "" }); i >= 0 {
		return &k.known[i]
	}
	return nil
}

// prefer puts first the algorithms whose keys can be verified. Otherwise a server
// with several keys would show one that is not on file, and seem to have changed.
func (k *keyCheck) prefer(algorithms []string) []string {
	known := slices.Concat(k.known, k.bare)
	hasAuthority := slices.ContainsFunc(known, func(k knownKey) bool { return k.marker == markAuthority })
	rank := func(algorithm string) int {
		certificate := strings.Contains(algorithm, "-cert-")
		keyType := algorithm
		if strings.HasPrefix(algorithm, "rsa-sha2-") {
			keyType = ssh.KeyAlgoRSA
		}
		switch {
		case certificate && hasAuthority:
			return 0
		case certificate:
			return 3
		case slices.ContainsFunc(known, func(k knownKey) bool { return k.marker == "" && k.Type() == keyType }):
			return 1
		}
		return 2
	}
	// Among equals Ed25519 leads, as in ssh. Dropbear also offers key types that it does not have.
	family := func(algorithm string) int {
		if strings.HasPrefix(algorithm, ssh.KeyAlgoED25519) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(algorithms, func(a, b string) int { return cmp.Or(rank(a)-rank(b), family(a)-family(b)) })
	return algorithms
}

func (k *keyCheck) check(_ string, _ net.Addr, key ssh.PublicKey) error {
	if k.accepted != nil {
		if !sameKey(plainKey(k.accepted), plainKey(key)) {
			return errors.New("the host key changed during the connection")
		}
		return nil
	}
	err := k.judge(key)
	if k.verdict.Store(&err); err == nil {
		k.accepted = key
		k.allowLogin()
	}
	return err
}

func (k *keyCheck) judge(shown ssh.PublicKey) error {
	h, key, known := k.host, plainKey(shown), slices.Concat(k.known, k.bare)
	if h.TrustLoopback && k.onLoopback() {
		return nil
	}
	fingerprint := ssh.FingerprintSHA256(key)
	refuse := func(cause, cure string) error {
		cause = fmt.Sprintf("the host key of %s (%s %s) %s", h.Address(), key.Type(), fingerprint, cause)
		return &HostKeyError{Host: h, Cause: cause, Cure: cure}
	}
	cert, _ := shown.(*ssh.Certificate)
	revoked := cmp.Or(findKey(known, markRevoked, key), findKey(known, markRevoked, shown))
	if cert != nil {
		revoked = cmp.Or(revoked, findKey(known, markRevoked, cert.SignatureKey))
	}
	if revoked != nil {
		return refuse(fmt.Sprintf("is revoked by %s line %d", revoked.file, revoked.line), "Ask the host's administrator for a new key")
	}
	if findKey(known, "", key) != nil {
		return nil
	}
	if cert != nil && findKey(known, markAuthority, cert.SignatureKey) != nil {
		err := checkCertificate(h, cert)
		if err == nil {
			return nil
		}
		if len(cert.ValidPrincipals) == 0 || strings.ContainsAny(strings.Join(cert.ValidPrincipals, ""), "*?") {
			return beyondGoError("a host certificate without exact names") // versions of ssh disagree on these
		}
		if h.StrictHostKeys != "no" {
			return refuse(fmt.Sprintf("has an invalid certificate (%s)", oneLine(err.Error())), "Ask the host's administrator to renew it")
		}
	}
	_, approved := k.approved.Load(approval{knownName(h), fingerprint})
	switch old := k.filed(); {
	case old != nil && h.StrictHostKeys == "no":
		slog.Warn("host key has changed; going on with keys only, as StrictHostKeyChecking is no", "host", h.Name)
		k.doubted.Store(true)
	case old != nil:
		return refuse(fmt.Sprintf("has changed from the one in %s line %d, so someone may be intercepting the connection", old.file, old.line),
			fmt.Sprintf("If the change is expected, the person can remove the old key with: ssh-keygen -f %q -R %q", old.file, knownName(h)))
	case h.StrictHostKeys == "no" || h.StrictHostKeys == "accept-new":
		if err := k.addKnownKey(h, key); err != nil {
			slog.Warn(err.Error())
		}
	case h.StrictHostKeys != "ask":
		return refuse("is unknown, and StrictHostKeyChecking is yes", "The person must add it to known_hosts")
	case !approved:
		d := k.Dialer
		return &UnknownHostError{Host: h, KeyType: key.Type(), Fingerprint: fingerprint, trust: func() error { return d.addKnownKey(h, key) }}
	}
	return nil
}

func (k *keyCheck) onLoopback() bool {
	h := k.host
	return h.Jump == nil && h.ProxyCommand == "" && h.HostKeyAlias == "" &&
		(h.HostName == "localhost" || net.ParseIP(h.HostName).IsLoopback())
}

func checkCertificate(h *hosts.Host, cert *ssh.Certificate) error {
	switch {
	case cert.CertType != ssh.HostCert:
		return errors.New("it is not a host certificate")
	case len(cert.ValidPrincipals) == 0:
		return errors.New("it names no host")
	case !slices.Contains(h.CAAlgorithms, cert.Signature.Format) && (h.CAAlgorithms != nil || cert.Signature.Format == ssh.KeyAlgoRSA):
		return fmt.Errorf("CASignatureAlgorithms does not allow %s", cert.Signature.Format)
	}
	return new(ssh.CertChecker).CheckCert(cmp.Or(h.HostKeyAlias, h.HostName), cert)
}
