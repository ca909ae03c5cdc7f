//go:build unix

package files

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLocalDiskFollowsNoLinkMadeAfterTheWalk(t *testing.T) {
	local := &localDisk{}
	at, err := local.find(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer local.close()
	_ = os.Mkdir(filepath.Join(at.path, ".ssh"), 0o700)
	_ = os.WriteFile(filepath.Join(at.path, ".ssh/id"), nil, 0o600)
	_ = os.Symlink(".ssh", filepath.Join(at.path, "dir"))
	_ = os.Symlink(".ssh/id", filepath.Join(at.path, "file"))
	for name, opens := range map[string]bool{".ssh/id": true, "dir/id": false, "file": false} {
		f, err := local.open(at.path+"/"+name, os.O_RDONLY)
		if (err == nil) != opens {
			t.Errorf("%s: %v", name, err)
		}
		if err == nil {
			_ = f.Close()
		}
	}
}
