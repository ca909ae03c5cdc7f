package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A Process runs on a server.
type Process struct {
	PID, Parent int    // as commands on the server see them
	Command     string // its arguments, joined by spaces

	daemon bool
}

// Processes lists the live processes that logins have started, under sudo too,
// whose command line contains text. The daemon's own are left out.
func (s *Server) Processes(text string) []Process {
	s.t.Helper()
	if _, err := os.Stat("/proc/self/status"); err != nil {
		Skip(s.t, "/proc, to list processes")
	}
	return slices.DeleteFunc(s.allProcesses(), func(p Process) bool {
		return p.daemon || !strings.Contains(p.Command, text)
	})
}

// marker is in the environment of every login to a server that has no jail.
func (s *Server) marker() string { return "TESTBED_SERVER=" + s.Dir }

func (s *Server) allProcesses() []Process {
	proc := "/proc"
	if s.jail != nil {
		proc = s.jail.root() + proc
	}
	dirs, _ := filepath.Glob(proc + "/[0-9]*")
	var list []Process
	for _, dir := range dirs {
		read := func(name string) string {
			content, _ := os.ReadFile(filepath.Join(dir, name)) // it may have just ended
			return string(content)
		}
		if s.jail == nil && !strings.Contains(read("environ"), s.marker()+"\x00") {
			continue
		}
		command := strings.TrimSpace(strings.ReplaceAll(read("cmdline"), "\x00", " "))
		if command == "" || strings.HasPrefix(command, "/bin/sh "+s.Dir+"/init.sh") {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(dir))
		name := read("comm")
		list = append(list, Process{
			PID: pid, Parent: statusField(read("status"), "PPid"), Command: command,
			daemon: strings.HasPrefix(name, "sshd") || name == "dropbear\n",
		})
	}
	return list
}

// Kill sends SIGKILL to processes that Processes listed.
func (s *Server) Kill(processes ...Process) {
	s.t.Helper()
	var script strings.Builder
	for _, p := range processes {
		if p.PID > 1 {
			fmt.Fprintf(&script, "kill -9 %d\n", p.PID)
		}
	}
	if script.Len() > 0 {
		s.sh(0, script.String()+"true")
	}
}

func (s *Server) killMarked() {
	Eventually(s.t, "the server's processes are gone", func() bool {
		marked := s.allProcesses()
		s.Kill(marked...)
		return len(marked) == 0
	})
}

// statusField returns a number from the text of /proc/PID/status, or 0.
func statusField(status, name string) (n int) {
	_, rest, _ := strings.Cut(status, "\n"+name+":")
	_, _ = fmt.Sscan(rest, &n)
	return n
}

// Memory returns the present and the highest resident size of a local process,
// in bytes.
func Memory(t TB, pid int) (now, peak int) {
	t.Helper()
	if _, err := os.Stat("/proc/self/status"); err != nil {
		Skip(t, "/proc, to measure memory")
	}
	status := ReadFile(t, fmt.Sprintf("/proc/%d/status", pid))
	return statusField(status, "VmRSS") << 10, statusField(status, "VmHWM") << 10
}
