package dial

import (
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// fileCache keeps what was parsed from files, for as long as they do not change.
type fileCache[T any] struct {
	mu    sync.Mutex // guards files, and is held while one is read, so that many dials read it once
	files map[string]cachedFile[T]
}

type cachedFile[T any] struct {
	info   fs.FileInfo
	parsed T
}

// load parses path unless it is larger than limit. Anything but a regular file, such as /dev/null, counts as empty.
func (c *fileCache[T]) load(path string, limit int64, parse func([]byte) T) (parsed T, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info, err := os.Stat(path)
	if err != nil {
		return parsed, err
	}
	if old := c.files[path]; hosts.SameVersion(old.info, info) {
		return old.parsed, nil
	}
	if info.Size() > limit {
		return parsed, fmt.Errorf("larger than %d MB", limit>>20)
	}
	var data []byte
	if info.Mode().IsRegular() {
		if data, err = os.ReadFile(path); err != nil {
			return parsed, err
		}
	}
	if c.files == nil {
		c.files = map[string]cachedFile[T]{}
	}
	c.files[path] = cachedFile[T]{info, parse(data)}
	return c.files[path].parsed, nil
}
