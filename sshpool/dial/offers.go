package dial

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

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
