package dial

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// Lines are matched here because the knownhosts package (v0.62.0) refuses hosts that ssh knows:
// it minds case, takes a pattern without a port for port 22 alone, has no wildcard in a port,
// and fails a file for one line over 64 kB. It also accepts a certificate authority's key as a
// host's own. It and ssh.ParseKnownHosts decode every key in the file, and refuse a line whose
// type is written as rsa-sha2-512.

const (
	markAuthority = "@cert-authority"
	markRevoked   = "@revoked"
	maxKnownHosts = 256 << 20
)

// knownLine is a line of a known_hosts file. Its key is decoded only if its names match.
type knownLine struct {
	number     int
	marker     string
	patterns   []string
	salt, hash []byte // instead of patterns
	key        string
}

// knownKey is a line that applies to the host at hand.
type knownKey struct {
	ssh.PublicKey
	marker string
	file   string
	line   int
}

// parseKnownHosts passes over what it cannot read, as ssh does.
func parseKnownHosts(data []byte) []knownLine {
	var lines []knownLine
	for i, text := range strings.Split(string(data), "\n") {
		l, fields := knownLine{number: i + 1}, strings.Fields(text)
		if len(fields) > 0 && (fields[0] == markAuthority || fields[0] == markRevoked) {
			l.marker, fields = fields[0], fields[1:]
		}
		if len(fields) < 3 || fields[0][0] == '#' || fields[0][0] == '@' {
			continue
		}
		if hashed, ok := strings.CutPrefix(fields[0], "|1|"); ok {
			salt, hash, _ := strings.Cut(hashed, "|")
			l.salt, _ = base64.StdEncoding.DecodeString(salt)
			l.hash, _ = base64.StdEncoding.DecodeString(hash)
		} else {
			l.patterns = strings.Split(strings.ToLower(fields[0]), ",")
		}
		l.key = fields[2]
		lines = append(lines, l)
	}
	return lines
}

func (l *knownLine) matches(name string) bool {
	if l.patterns != nil {
		return hosts.MatchList(l.patterns, name)
	}
	mac := hmac.New(sha1.New, l.salt)
	mac.Write([]byte(name))
	return bytes.Equal(mac.Sum(nil), l.hash)
}

// knownName is the name under which ssh files the key of h.
func knownName(h *hosts.Host) string {
	if h.HostKeyAlias != "" {
		return h.HostKeyAlias
	}
	if h.Port == 22 {
		return strings.ToLower(h.HostName)
	}
	return fmt.Sprintf("[%s]:%d", strings.ToLower(h.HostName), h.Port)
}

// knownKeys returns what the known_hosts files of h say about name.
func (d *Dialer) knownKeys(h *hosts.Host, name string) ([]knownKey, error) {
	var keys []knownKey
	for _, file := range slices.Concat(h.UserKnownHosts, h.GlobalKnownHosts) {
		lines, err := d.knownHosts.load(file, maxKnownHosts, parseKnownHosts)
		// Unread, the person's own file would make a changed key look new.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && slices.Contains(h.UserKnownHosts, file) {
			return nil, &HostKeyError{Host: h, Cause: fmt.Sprintf("%s cannot be read (%v)", file, err), Cure: "Mend that file or its permissions"}
		}
		for i := range lines {
			if l := &lines[i]; l.matches(name) {
				blob, _ := base64.StdEncoding.DecodeString(l.key)
				if key, err := ssh.ParsePublicKey(blob); err == nil {
					keys = append(keys, knownKey{key, l.marker, file, l.number})
				}
			}
		}
	}
	return keys, nil
}

// addKnownKey appends key to the person's known_hosts, unless it is there by now.
func (d *Dialer) addKnownKey(h *hosts.Host, key ssh.PublicKey) error {
	if len(h.UserKnownHosts) == 0 || h.UserKnownHosts[0] == os.DevNull {
		d.approved.Store(approval{knownName(h), ssh.FingerprintSHA256(key)}, true)
		return nil
	}
	d.appending.Lock()
	defer d.appending.Unlock()
	name, file := knownName(h), h.UserKnownHosts[0]
	known, err := d.knownKeys(h, name)
	if err != nil || findKey(known, "", key) != nil {
		return err
	}
	if h.HashKnownHosts {
		name = knownhosts.HashHostname(name)
	}
	if err := appendLine(file, name+" "+string(ssh.MarshalAuthorizedKey(key))); err != nil {
		return fmt.Errorf("%s: its key could not be added to known_hosts (%w). Make that file writable", h.Name, err)
	}
	return nil
}

func appendLine(file, line string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if info, err := f.Stat(); err == nil && info.Size() > 0 {
		var last [1]byte
		if _, err := f.ReadAt(last[:], info.Size()-1); err == nil && last[0] != '\n' {
			line = "\n" + line
		}
	}
	_, err = f.WriteString(line)
	return errors.Join(err, f.Close())
}

func findKey(known []knownKey, marker string, key ssh.PublicKey) *knownKey {
	for i, k := range known {
		if k.marker == marker && sameKey(k, key) {
			return &known[i]
		}
	}
	return nil
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

// plainKey returns the key inside a certificate, or key itself.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if cert, ok := key.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}
