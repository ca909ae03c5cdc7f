package dial

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/sshmcp/sshmcp/integration/testbed"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

func verdict(t *testing.T, h hosts.Host, file string, key ssh.PublicKey) string {
	t.Helper()
	h.UserKnownHosts = []string{testbed.WriteFile(t, t.TempDir()+"/known_hosts", file, 0o600), "/missing"}
	k, err := (&attempt{Dialer: New(nil, ""), host: &h}).newKeyCheck()
	if err == nil {
		err = k.judge(key)
	}
	if _, ok := errors.AsType[*UnknownHostError](err); ok {
		return "offered"
	}
	return fmt.Sprint(err)
}

func TestKnownHostsForms(t *testing.T) {
	dir := t.TempDir()
	key, other := testbed.NewKey(t, "ed25519", dir+"/a").PublicKey(), testbed.NewKey(t, "ecdsa", dir+"/b").PublicKey()
	ca := testbed.NewKey(t, "ed25519", dir+"/ca")
	certify := func(kind uint32, until uint64, names ...string) ssh.PublicKey {
		cert := &ssh.Certificate{Key: key, CertType: kind, ValidPrincipals: names, ValidBefore: until}
		if err := cert.SignCert(rand.Reader, ca); err != nil {
			t.Fatal(err)
		}
		return cert
	}
	cert := certify(ssh.HostCert, ssh.CertTimeInfinity, "web.example")
	text := func(key ssh.PublicKey) string { return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) }
	expand := strings.NewReplacer("KEY", text(key), "OTHER", text(other), "AUTHORITY", text(ca.PublicKey()), "NAME", "[web.example]:2222")
	const ok = "<nil>"
	for _, c := range []struct {
		file  string
		shown ssh.PublicKey
		want  string
	}{
		{"NAME KEY comment\r\n", key, ok},
		{knownhosts.HashHostname("[web.example]:2222") + " KEY", key, ok},
		{"web.example KEY", key, ok},
		{"db,[WEB.example]:* KEY", key, ok},
		{"web.example* KEY", key, ok},
		{"rubbish\n@what NAME OTHER\nNAME ssh-rsa ???\n" + strings.Repeat("x", 70_000) + "\n\tNAME\tKEY", key, ok},
		{"NAME OTHER\nNAME KEY", key, ok},
		{"", key, "offered"},
		{"#NAME KEY", key, "offered"},
		{"*,!*web* KEY", key, "offered"},
		{"web.example OTHER", key, "offered"},
		{"NAME OTHER", key, "has changed"},
		{"web.example KEY\nNAME OTHER", key, "known_hosts line 2"},
		{"NAME KEY\n@revoked * KEY", key, "is revoked"},
		{"web.example KEY\n@revoked web.example KEY", key, "is revoked"},
		{"@cert-authority *.example AUTHORITY", cert, ok},
		{"@cert-authority * OTHER\nNAME KEY", cert, ok},
		{"@cert-authority * AUTHORITY\nNAME OTHER", cert, ok},
		{"@cert-authority * AUTHORITY", key, "offered"},
		{"@cert-authority * AUTHORITY", ca.PublicKey(), "offered"},
		{"@cert-authority db AUTHORITY", cert, "offered"},
		{"NAME AUTHORITY", cert, "has changed"},
		{"@cert-authority * AUTHORITY\n@revoked * AUTHORITY", cert, "is revoked"},
		{"@cert-authority * AUTHORITY\n@revoked * KEY", cert, "is revoked"},
		{"@cert-authority * AUTHORITY", certify(ssh.HostCert, 1, "web.example"), "expired"},
		{"@cert-authority * AUTHORITY", certify(ssh.HostCert, ssh.CertTimeInfinity, "db"), "invalid certificate"},
		{"@cert-authority * AUTHORITY", certify(ssh.UserCert, ssh.CertTimeInfinity, "web.example"), "not a host certificate"},
		{"@cert-authority * AUTHORITY", certify(ssh.HostCert, ssh.CertTimeInfinity, "*.example"), "needs OpenSSH"},
	} {
		h := hosts.Host{HostName: "web.example", Port: 2222, StrictHostKeys: "ask"}
		if got := verdict(t, h, expand.Replace(c.file), c.shown); !strings.Contains(got, c.want) {
			t.Errorf("%.80q with %s: got %s, want %s", c.file, c.shown.Type(), got, c.want)
		}
	}
	aliased := hosts.Host{HostName: "10.0.0.1", Port: 2222, HostKeyAlias: "web", StrictHostKeys: "ask"}
	if got := verdict(t, aliased, expand.Replace("web KEY"), key); got != ok {
		t.Errorf("under HostKeyAlias: %s", got)
	}
}

func FuzzKnownHosts(f *testing.F) {
	f.Add("@revoked a,!b ssh-ed25519 AAAA\n|1|c2FsdA==|aGFzaA== ssh-rsa AAAA")
	f.Fuzz(func(t *testing.T, text string) {
		for _, line := range parseKnownHosts([]byte(text)) {
			if line.matches("web") && line.patterns == nil && len(line.hash) != 20 {
				t.Errorf("line %d matches without a name or a hash", line.number)
			}
		}
	})
}

func FuzzKeyFile(f *testing.F) {
	path := f.TempDir() + "/key"
	testbed.NewKey(f, "ed25519", path)
	for _, file := range []string{path, path + ".pub"} {
		data, _ := os.ReadFile(file)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if key := parseKeyFile(data); key.signer != nil && (!key.private || !sameKey(key.public, key.signer.PublicKey())) {
			t.Error("a signer without its public key")
		}
	})
}
