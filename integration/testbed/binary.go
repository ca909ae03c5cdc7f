package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
)

var buildDir string

var build = sync.OnceValues(func() (path string, err error) {
	if path := os.Getenv("TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	if buildDir, err = os.MkdirTemp("", "bed"); err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, "sshmcp")
	out, err := exec.Command("go", "build", fmt.Sprint("-race=", Race()), "-o", path, "github.com/sshmcp/sshmcp").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build sshmcp: %w\n%s", err, out)
	}
	return path, nil
})

// Binary returns the path of sshmcp, which the first call builds.
func Binary(t TB) string {
	t.Helper()
	path, err := build()
	check(t, err)
	return path
}

// RemoveBinary deletes what Binary built. Call it as the program ends.
func RemoveBinary() {
	_ = os.RemoveAll(buildDir)
}

// Race reports whether this program, and so the binary, has the race detector,
// which multiplies its use of time and memory.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
