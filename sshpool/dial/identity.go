package dial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/sshmcp/sshmcp/sshpool/ask"
	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// agentListTimeout keeps a stuck agent, such as one forwarded over a dead link, from blocking the key files.
const agentListTimeout = 10 * time.Second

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

// identities returns the keys in ssh's order: configured ones that the agent holds,
// the agent's others, and the remaining files.
func (l *login) identities() []*identity {
	files, held := l.fileIdentities(), l.agentIdentities()
	all := slices.Concat(held, files)
	var certificates []*identity
	paths := l.host.CertificateFiles
	if len(paths) == 0 {
		for _, id := range files {
			paths = append(paths, strings.TrimSuffix(id.name, ".pub")+"-cert.pub")
		}
	}
	for _, path := range paths {
		if public := l.publicKey(path); public != nil {
			certificates = append(certificates, &identity{login: l, name: path, public: public})
		} else if len(l.host.CertificateFiles) > 0 {
			l.note("%s is missing or no certificate", path)
		}
	}
	var first, last []*identity
	for _, id := range slices.Concat(certificates, files) {
		// A certificate or a .pub file signs with whatever holds the same key.
		for _, other := range all {
			if id.agent == nil && id.samePair(other) {
				id.agent = other.agent
				if id.file == nil && other.file != nil {
					id.file, id.name = other.file, other.name
				}
			}
		}
		switch {
		case id.agent != nil:
			first = append(first, id)
		case id.file != nil:
			last = append(last, id)
		default:
			l.note("%s is a public key whose private half is not in the agent", id.name)
		}
	}
	if l.host.IdentitiesOnly {
		held = slices.DeleteFunc(held, func(id *identity) bool { return !slices.ContainsFunc(files, id.samePair) })
	}
	var unique []*identity
	for _, id := range slices.Concat(first, held, last) {
		if id.public == nil || !slices.ContainsFunc(unique, func(u *identity) bool { return u.public != nil && sameKey(u.public, id.public) }) {
			unique = append(unique, id)
		}
	}
	return unique
}

func (id *identity) samePair(other *identity) bool {
	return id.public != nil && other.public != nil && sameKey(plainKey(id.public), plainKey(other.public))
}

func (l *login) publicKey(path string) ssh.PublicKey {
	if f, err := l.keyFiles.load(path, maxKeyFile, parseKeyFile); err == nil {
		return f.public
	}
	return nil
}

func (l *login) fileIdentities() []*identity {
	var ids []*identity
	for _, path := range l.host.IdentityFiles {
		id := &identity{login: l, name: path}
		f, err := l.keyFiles.load(path, maxKeyFile, parseKeyFile)
		if err == nil {
			if id.public = f.public; f.private {
				id.file = f
			}
		}
		if id.public == nil && (err != nil || f.private) {
			id.public = l.publicKey(path + ".pub")
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			if id.public == nil && !hosts.IsDefaultIdentity(path) {
				l.note("%s does not exist", path)
			}
		case err != nil:
			l.note("%s cannot be read: %v", path, rootCause(err))
		case id.public == nil && id.file == nil:
			l.note("%s is not a key in a format that ssh reads", path)
		}
		if id.public != nil || id.file != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (l *login) agentIdentities() []*identity {
	if l.host.Agent == "" {
		l.note("no agent, as %s", l.host.NoAgent)
		return nil
	}
	conn, err := dialAgent(l.host.Agent)
	var signers []ssh.Signer
	if err == nil {
		l.agent = conn
		context.AfterFunc(l.ctx, func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(agentListTimeout))
		signers, err = agent.NewClient(conn).Signers()
		_ = conn.SetDeadline(time.Now().Add(ask.Patience)) // it may want a touch or a click to sign
	}
	if err != nil {
		l.note("the agent at %s does not answer: %v", l.host.Agent, rootCause(err))
	} else if len(signers) == 0 {
		l.note("the agent holds no keys")
	}
	var ids []*identity
	for _, signer := range signers {
		// The agent package does not tell a certificate from a key.
		if public, err := ssh.ParsePublicKey(signer.PublicKey().Marshal()); err == nil {
			name := fmt.Sprintf("agent key %.15s", ssh.FingerprintSHA256(plainKey(public)))
			ids = append(ids, &identity{login: l, name: name, public: public, agent: signer})
		}
	}
	return ids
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
