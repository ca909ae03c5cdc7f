package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

type footprint struct {
	goroutines  []string // where each was started
	descriptors int
}

// footprint brings sshmcp to rest and measures it, which ends the process. At
// rest, nothing of it may be left on the hosts, channels included.
func (s *soak) footprint() footprint {
	c := s.current()
	for _, site := range s.sites {
		host := testbed.Args{"host": site.link.Alias}
		c.Exec("true", host).Want("exit 0")
		c.Call("ssh_read_file", testbed.Args{"host": site.link.Alias, "path": ".bashrc"})
		c.Call("ssh_disconnect", host)
	}
	for _, site := range s.sites {
		for limit := time.Now().Add(15 * time.Second); len(site.Processes(""))+site.link.Open() > 0; time.Sleep(100 * time.Millisecond) {
			if time.Now().After(limit) {
				left := site.Processes("")
				s.problem("%s still has %d connections and %d processes: %.900s", site.link.Alias, site.link.Open(), len(left),
					regexp.MustCompile(`-c [^}]*`).ReplaceAllString(fmt.Sprint(left), ""))
				break
			}
		}
	}
	time.Sleep(1500 * time.Millisecond) // for its timers
	descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", c.PID()))
	next := c.Another()
	// The Go runtime answers this signal with the stack of each goroutine.
	c.Signal(syscall.SIGQUIT)
	c.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.client = next
	// Each stack ends in the line that started its goroutine, then that line's place.
	var starts []string
	for _, match := range regexp.MustCompile(`(?m)^created by (\S+).*\n\s*(\S+)`).FindAllStringSubmatch(c.Stderr(), -1) {
		if !strings.HasPrefix(match[1], "runtime.") && !strings.HasPrefix(match[1], "unique.") {
			starts = append(starts, filepath.Base(match[2]))
		}
	}
	return footprint{starts, len(descriptors)}
}
