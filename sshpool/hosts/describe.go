package hosts

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Describe returns the settings that matter, one a line. It leaves out what may hold a
// secret: the values of SetEnv, and the arguments of ProxyCommand.
func (h *Host) Describe() string {
	var lines []string
	add := func(keyword string, values ...string) {
		if value := strings.Join(values, ", "); value != "" {
			lines = append(lines, keyword+" "+value)
		}
	}
	flag := func(keyword string, on bool) {
		if on {
			add(keyword, "yes")
		}
	}
	add("HostName", h.HostName)
	add("User", h.User)
	add("Port", strconv.Itoa(h.Port))
	var jumps []string
	for hop := h.Jump; hop != nil; hop = hop.Jump {
		jumps = slices.Insert(jumps, 0, fmt.Sprintf("%s (%s@%s)", hop.Name, hop.User, hop.Address()))
	}
	add("ProxyJump", jumps...)
	if words, _ := splitWords(h.ProxyCommand); len(words) > 0 {
		add("ProxyCommand", words[0]+" ...")
	}
	for _, file := range h.IdentityFiles {
		if _, err := os.Stat(file); err == nil {
			add("IdentityFile", file)
		} else if !IsDefaultIdentity(file) {
			add("IdentityFile", file+" (missing)")
		}
	}
	add("CertificateFile", h.CertificateFiles...)
	flag("IdentitiesOnly", h.IdentitiesOnly)
	if add("IdentityAgent", h.Agent); h.Agent == "" {
		add("IdentityAgent", "none, as "+h.NoAgent)
	}
	flag("ForwardAgent", h.ForwardAgent != "")
	flag("BatchMode", h.BatchMode)
	add("StrictHostKeyChecking", h.StrictHostKeys)
	add("HostKeyAlias", h.HostKeyAlias)
	add("UserKnownHostsFile", h.UserKnownHosts...)
	add("ControlPath", h.ControlPath)
	add("ConnectTimeout", h.ConnectTimeout.String())
	if h.AliveInterval > 0 {
		add("ServerAliveInterval", h.AliveInterval.String())
	}
	var names []string
	for _, pair := range h.SetEnv {
		name, _, _ := strings.Cut(pair, "=")
		names = append(names, name)
	}
	add("SetEnv", names...)
	add("SendEnv", h.SendEnv...)
	if h.NeedsOpenSSH != "" {
		add(h.NeedsOpenSSH, "is set, so OpenSSH makes the connection")
	}
	return strings.Join(lines, "\n")
}
