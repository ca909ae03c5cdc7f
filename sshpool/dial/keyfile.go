package dial

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/ask"
)

const maxKeyFile = 1 << 20

// keyFile is a private key, a public key or a certificate.
type keyFile struct {
	data    []byte
	public  ssh.PublicKey // nil if the file does not show it
	private bool
	foreign bool // only OpenSSH can use it

	mu     sync.Mutex // guards signer
	signer ssh.Signer // nil while a passphrase is needed
}

func parseKeyFile(data []byte) *keyFile {
	f := &keyFile{data: data}
	block, _ := pem.Decode(data)
	if block == nil {
		f.public, _, _, _, _ = ssh.ParseAuthorizedKey(data) //nolint:dogsled // only the key matters
		return f
	}
	signer, err := ssh.ParsePrivateKey(data)
	if err == nil {
		f.private, f.signer, f.public = true, signer, signer.PublicKey()
		return f
	}
	_, locked := errors.AsType[*ssh.PassphraseMissingError](err)
	// OpenSSH's format shows the cipher and the public key in the clear (PROTOCOL.key).
	var header struct {
		Cipher, KDF, Options string
		Count                uint32
		Public               []byte
		Rest                 []byte `ssh:"rest"`
	}
	if body, ok := bytes.CutPrefix(block.Bytes, []byte("openssh-key-v1\x00")); ok && ssh.Unmarshal(body, &header) == nil {
		f.public, _ = ssh.ParsePublicKey(header.Public)
		f.foreign = !locked || f.public == nil || isHardware(f.public) || header.Cipher != "aes256-ctr" && header.Cipher != "aes256-cbc"
	} else {
		f.foreign = block.Type == "ENCRYPTED PRIVATE KEY"
	}
	f.private = locked || f.foreign
	return f
}

func isHardware(key ssh.PublicKey) bool { return strings.HasPrefix(key.Type(), "sk-") }

// unlock returns the signer of the key file at path, and asks for its passphrase the first time.
func (a *attempt) unlock(ctx context.Context, path string, f *keyFile) (ssh.Signer, error) {
	f.mu.Lock()
	signer := f.signer
	f.mu.Unlock()
	switch {
	case signer != nil:
		return signer, nil
	case f.foreign:
		return nil, beyondGoError("the key " + path)
	case a.host.BatchMode:
		return nil, errors.New("it needs a passphrase, and BatchMode is on")
	}
	defer a.pause()()
	// Remembering covers the time that decryption takes, in which further dials would ask again.
	q := passphraseQuestion(a.host.Name, path)
	passphrase, err := a.person.Remembered(ctx, q)
	if err != nil {
		return nil, fmt.Errorf("it needs a passphrase, and %w", err)
	}
	defer a.person.Forget(q)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.signer == nil {
		f.signer, err = ssh.ParsePrivateKeyWithPassphrase(f.data, []byte(passphrase))
	}
	if errors.Is(err, x509.IncorrectPasswordError) || err != nil && passphrase == "" {
		return nil, errors.New("the passphrase was wrong")
	}
	return f.signer, err
}

func passphraseQuestion(host, path string) ask.Question {
	return ask.Question{Host: host, Prompt: fmt.Sprintf("Enter passphrase for key '%s':", path), AnyHost: true}
}
