package dial

import (
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// identity is a key to offer. It is an ssh.AlgorithmSigner that reaches
// for the private half only when the server has accepted the public one.
type identity struct {
	login  *login
	name   string        // its file, or its comment in the agent
	public ssh.PublicKey // a key or a certificate; nil if only the passphrase reveals it
	agent  ssh.Signer    // if the agent holds it
	file   *keyFile      // otherwise
	err    error         // why it could not sign
}

func (id *identity) samePair(other *identity) bool {
	return id.public != nil && other.public != nil && sameKey(plainKey(id.public), plainKey(other.public))
}

func (id *identity) PublicKey() ssh.PublicKey { return id.public }

func (id *identity) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return id.SignWithAlgorithm(random, data, "")
}

func (id *identity) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (signature *ssh.Signature, err error) {
	defer func() { id.err = err }()
	l := id.login
	if id.agent == nil {
		signer, err := l.unlock(l.ctx, id.name, id.file)
		if err != nil {
			return nil, err
		}
		return signer.(ssh.AlgorithmSigner).SignWithAlgorithm(random, data, algorithm)
	}
	if isHardware(id.public) {
		l.markOneTime()
	}
	defer l.pause()()
	if signature, err = id.agent.(ssh.AlgorithmSigner).SignWithAlgorithm(random, data, algorithm); err != nil {
		// A key added with ssh-add -h signs only for a client that proves the destination.
		return nil, beyondGoError("a key that the agent would not sign with")
	}
	return signature, nil
}

// signer limits id to the signature algorithms that the config allows.
func (id *identity) signer() (ssh.Signer, error) {
	if id.public == nil {
		unlocked, err := id.login.unlock(id.login.ctx, id.name, id.file)
		if err != nil {
			return nil, err
		}
		id.public = unlocked.PublicKey()
	}
	keyType := plainKey(id.public).Type()
	algorithms := []string{keyType}
	if keyType == ssh.KeyAlgoRSA {
		algorithms = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
	}
	configured := id.login.host.KeyAlgorithms
	algorithms = slices.DeleteFunc(algorithms, func(algorithm string) bool {
		if configured == nil {
			return algorithm == ssh.KeyAlgoRSA
		}
		if id.public.Type() != keyType {
			algorithm = strings.TrimSuffix(algorithm, "@openssh.com") + "-cert-v01@openssh.com"
		}
		return !slices.Contains(configured, algorithm)
	})
	if len(algorithms) == 0 {
		return nil, errors.New("PubkeyAcceptedAlgorithms does not allow its type")
	}
	return ssh.NewSignerWithAlgorithms(id, algorithms)
}
