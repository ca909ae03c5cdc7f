package testbed

import (
	"fmt"
	"slices"
	"testing"
)

func TestMockRunsOnlyWhatItHandles(t *testing.T) {
	t.Parallel()
	m := StartMock(t, MockOptions{Exec: func(s *MockSession) int {
		fmt.Fprintf(s, "ran %s", s.Command)
		return 0
	}})
	if got := overSSH(t, m.Host, "dir"); got != "ran dir" {
		t.Errorf("exec printed %q", got)
	}
	if got := overSSH(t, m.Host, ""); got == "ran" {
		t.Error("a shell request reached the exec handler")
	}
	if got := m.Requests(); !slices.Equal(got, []string{"exec dir", "shell"}) {
		t.Errorf("requests: %q", got)
	}
}
