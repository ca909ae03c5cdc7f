package hosts

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// defaultIdentities are the key files that ssh tries when the config names none.
var defaultIdentities = []string{"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ecdsa_sk", "~/.ssh/id_ed25519", "~/.ssh/id_ed25519_sk"}

var defaultUserKnownHosts = []string{"~/.ssh/known_hosts", "~/.ssh/known_hosts2"}

func defaultGlobalKnownHosts() []string {
	return []string{filepath.Join(systemDir(), "ssh_known_hosts"), filepath.Join(systemDir(), "ssh_known_hosts2")}
}

// IsDefaultIdentity reports whether ssh looks for this key file unasked, so that its absence is no fault.
func IsDefaultIdentity(path string) bool {
	dir, name := filepath.Split(path)
	return filepath.Clean(dir) == filepath.Join(account().HomeDir, ".ssh") &&
		(slices.Contains(defaultIdentities, "~/.ssh/"+name) || name == "id_dsa" || name == "id_xmss" || name == "id_mldsa44_ed25519")
}

// Files returns the config files in use, and the key, certificate, known_hosts and program files
// that are defaults or that any block names. They need not exist.
func (c *Config) Files() []string {
	v := c.load()
	files := slices.Clone(v.source.files)
	for _, path := range v.paths() {
		if strings.Contains(path, "*") {
			matches, _ := filepath.Glob(path)
			files = append(files, matches...)
		} else {
			files = append(files, path)
		}
	}
	for i, file := range files {
		if abs, err := filepath.Abs(file); err == nil {
			files[i] = abs
		}
	}
	return files
}

var pathWord = regexp.MustCompile(`"~?/[^"]+"|'/[^']+'|~?/[^\s"';|&<>()]+`)

// filesIn returns the regular files that a command names by their paths.
func filesIn(command string) (names []string) {
	for _, word := range pathWord.FindAllString(strings.ReplaceAll(command, "$HOME", "~"), -1) {
		for _, name := range append(strings.Fields(word), word) {
			name = strings.Trim(name, `"'`)
			if info, err := os.Stat(anyHostPath(name)); err == nil && info.Mode().IsRegular() {
				names = append(names, name)
			}
		}
	}
	return names
}

// credentialPaths has a * wherever a path depends on the host.
func (s *source) credentialPaths() []string {
	names := slices.Concat(defaultIdentities, defaultUserKnownHosts, defaultGlobalKnownHosts())
	for _, l := range s.lines {
		switch l.keyword {
		case "identityfile", "certificatefile", "userknownhostsfile", "globalknownhostsfile", "revokedhostkeys":
			names = append(names, l.args...)
		case "proxycommand", "knownhostscommand", "localcommand", "match", "pkcs11provider", "securitykeyprovider":
			names = append(names, filesIn(l.rest)...)
		}
	}
	slices.Sort(names)
	var paths []string
	for _, name := range slices.Compact(names) {
		if name != "none" && name != "/dev/null" && name != "" {
			paths = append(paths, anyHostPath(name))
		}
	}
	return paths
}
