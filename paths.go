package main

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
)

// absolute also expands "~", since clients start their servers with no shell.
func absolute(path string) string {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		return filepath.Join(home(), rest)
	}
	if whole, err := filepath.Abs(path); err == nil && path != "" {
		return whole
	}
	return path
}

func home() string {
	dir, err := os.UserHomeDir()
	if err != nil {
		// Some clients start their servers with no HOME.
		if account, err := user.Current(); err == nil {
			return account.HomeDir
		}
	}
	return dir
}

// stateDir is where sshmcp keeps its own files.
func stateDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "sshmcp")
	}
	return filepath.Join(home(), ".local", "state", "sshmcp")
}
