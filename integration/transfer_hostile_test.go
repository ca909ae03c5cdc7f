package integration

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pkg/sftp"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// A liar is an SFTP server whose directories are each named for a lie.
type liar struct{ done <-chan struct{} }

type fakeInfo struct {
	name string
	mode fs.FileMode
	size int64
}

func (i fakeInfo) Name() string       { return i.name }
func (i fakeInfo) Size() int64        { return i.size }
func (i fakeInfo) Mode() fs.FileMode  { return i.mode | 0o755 }
func (i fakeInfo) ModTime() time.Time { return time.Unix(1e9, 0) }
func (i fakeInfo) IsDir() bool        { return i.mode.IsDir() }
func (i fakeInfo) Sys() any           { return nil }

type fakeListing []fs.FileInfo

func (l fakeListing) ListAt(to []fs.FileInfo, offset int64) (int, error) {
	if len(l) > 0 && strings.HasPrefix(l[0].Name(), "endless") {
		return copy(to, l), nil
	}
	return copy(to, l[min(int(offset), len(l)):]), io.EOF
}

func (l liar) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	name := filepath.Base(r.Filepath)
	switch {
	case r.Method == "Readlink":
		return fakeListing{fakeInfo{name: "../outside"}}, nil
	case r.Method != "List" && name == "x":
		return fakeListing{fakeInfo{name, 0, 4}}, nil
	case r.Method != "List":
		return fakeListing{fakeInfo{name, fs.ModeDir, 0}}, nil
	case name == "stall":
		<-l.done
	}
	return map[string]fakeListing{
		"climb":  {fakeInfo{"../x", 0, 4}},
		"parent": {fakeInfo{"a/..", fs.ModeDir, 0}},
		"twice":  {fakeInfo{"a", fs.ModeSymlink, 0}, fakeInfo{"a", fs.ModeDir, 0}},
		"short":  {fakeInfo{"x", 0, 400}},
		"long":   {fakeInfo{"x", 0, 2}},
		"huge":   {fakeInfo{"x", 0, 1 << 62}},
		"deep":   {fakeInfo{"deep", fs.ModeDir, 0}},
		"flood":  {fakeInfo{"endless" + strings.Repeat("s", 50_000), 0, 0}},
	}[name], nil
}

func (liar) Fileread(*sftp.Request) (io.ReaderAt, error) { return strings.NewReader("data"), nil }

func TestTransferFromALyingServer(t *testing.T) {
	t.Parallel()
	mock := testbed.StartMock(t, testbed.MockOptions{Subsystem: func(s *testbed.MockSession) int {
		// The server's writer outlives Serve, so it is kept off the channel.
		replies, w := io.Pipe()
		go func() {
			_ = sftp.NewRequestServer(struct {
				io.Reader
				io.WriteCloser
			}{s, w}, sftp.Handlers{FileGet: liar{}, FileList: liar{s.Done}}).Serve()
			_ = w.Close()
		}()
		_, _ = io.Copy(s, replies)
		_ = replies.Close()
		return 0
	}})
	c, dir := testbed.Connect(t, mock.Host), localTree(t, "outside/kept")
	for lie, complaint := range map[string]string{
		"parent": "impossible name", "twice": "malformed", "short": "changed", "long": "changed",
		"huge": "malformed", "deep": "directories deep", "flood": "too long",
	} {
		reply := download(c, "/"+lie, dir+"/in")
		if reply.Is("running") { // Under the race detector, the flood can outlast a call.
			reply, _ = pollToEnd(c, reply.TaskID())
		}
		reply.WantError(complaint)
	}
	id := download(c, "/stall", dir+"/in", "timeout_seconds", 0.2).Want("running").TaskID()
	c.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled")
	wantEntries(t, dir, "in outside outside/kept")
	download(c, "/climb", dir+"/in")
	if _, err := os.Lstat(dir + "/x"); err == nil {
		t.Error("a name led out of the destination")
	}
}

func TestTransferWithALyingTar(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{Files: map[string]string{"t/a": "true", "evil": "lies"}})
	s.ShAsRoot(`mkdir -p /usr/local/bin; printf '#!/bin/sh\nexec /bin/tar -cPf - ../evil\n' > /usr/local/bin/tar; chmod 755 /usr/local/bin/tar`)
	dir := testbed.TempDir(t)
	download(testbed.Connect(t, s.Host), "t", dir+"/in").Want("done 1 file")
	wantEntries(t, dir, "in in/a")
}
