package integration

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pkg/sftp"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// bigTransfer is a large file on one side of a relay, and an old one on the other.
type bigTransfer struct {
	*testbed.Client
	link     *testbed.Relay
	tool     string
	args     testbed.Args
	src, dst string // as the test finds them
}

const bigSize = 50 << 20

func eachWay(t *testing.T, s *testbed.Server, roundTrip time.Duration, test func(*testing.T, bigTransfer)) {
	// These mostly wait, so they need no turn of their own among the parallel tests.
	var both sync.WaitGroup
	defer both.Wait()
	for _, tool := range []string{"sftp_upload", "sftp_download"} {
		run := func(t *testing.T) {
			link, local, remote := testbed.NewRelay(t, s.Host, roundTrip), testbed.TempDir(t)+"/f", tool+"/f"
			b := bigTransfer{testbed.Connect(t, link.Host), link, tool, onHost("local_path", local, "remote_path", remote), local, s.Path(remote)}
			if tool == "sftp_download" {
				b.src, b.dst = b.dst, b.src
			}
			s.WriteFile(remote, "")
			testbed.WriteFile(t, b.src, string(noise(1, bigSize)), 0o644)
			testbed.WriteFile(t, b.dst, "old", 0o644)
			_ = os.Chtimes(b.src, time.Time{}, time.Unix(1e9, 0))
			test(t, b)
			wantEntries(t, filepath.Dir(b.dst), "f")
		}
		both.Go(func() { t.Run(tool, run) })
	}
}

func (b bigTransfer) moved() int64 {
	up, down := b.link.Bytes()
	return up + down
}

// stall starts the transfer, and returns once the link is down in the middle of it.
func (b bigTransfer) stall(t *testing.T) *testbed.Pending {
	readFile(b.Client, "~").Want("")
	b.link.Refuse(true)
	b.link.CutAfter(bigSize * 6 / 10)
	call := b.Start(b.tool, b.args)
	testbed.Eventually(t, "the link breaks", func() bool { return b.moved() >= bigSize*6/10 && b.link.Open() == 0 })
	if got := testbed.ReadFile(t, b.dst); got != "old" {
		t.Fatalf("midway, the destination has %d bytes", len(got))
	}
	return call
}

func (b bigTransfer) wantCopiedOnce(t *testing.T) {
	if testbed.ReadFile(t, b.dst) != testbed.ReadFile(t, b.src) {
		t.Error("the copy differs")
	}
	if moved := b.moved(); moved > bigSize*14/10 {
		t.Errorf("%d bytes crossed the link for a file of %d", moved, bigSize)
	}
}

func TestTransferResumes(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		eachWay(t, s, 20*time.Millisecond, func(t *testing.T, b bigTransfer) {
			call := b.stall(t)
			b.link.Refuse(false)
			call.Wait().Want("done 1 file")
			b.wantCopiedOnce(t)
		})
	}, "bash", "sftp")
}

func TestTransferResumesInALaterCall(t *testing.T) {
	t.Parallel()
	eachWay(t, testbed.Start(t, testbed.Options{}), 20*time.Millisecond, func(t *testing.T, b bigTransfer) {
		b.stall(t).Wait().WantError("the same call again")
		b.link.Refuse(false)
		b.Call(b.tool, b.args).Want("done 1 file")
		b.wantCopiedOnce(t)
	})
}

func TestTransferTreesCutAtRandom(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		link, random := testbed.NewRelay(t, s.Host, 0), rand.New(rand.NewPCG(9, 9))
		c, src, back := testbed.Connect(t, link.Host), testbed.TempDir(t), testbed.TempDir(t)
		upload(c, src, "copy").Want("done")
		cutSoon := func() { link.CutAfter(1 + random.Int64N(1<<(10+random.IntN(12)))) }
		for range 6 {
			scramble(t, random, src, 0)
			cutSoon()
			upload(c, src, "copy", "delete", true).Want("done")
			wantSameTree(t, s.Path("copy"), src)
			cutSoon()
			download(c, "copy", back, "delete", true).Want("done")
			wantSameTree(t, back, src)
		}
	}, "bash", "sftp")
}

func TestTransferWithOneChannelAConnection(t *testing.T) {
	t.Parallel()
	eachWay(t, testbed.Start(t, testbed.Options{Config: []string{"MaxSessions 1"}}), 0, func(t *testing.T, b bigTransfer) {
		call := b.Start(b.tool, b.args)
		b.Exec("echo hi").WantOutput("hi")
		call.Wait().Want("done 1 file")
		b.wantCopiedOnce(t)
	})
}

func TestTransferCancel(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		eachWay(t, s, 150*time.Millisecond, func(t *testing.T, b bigTransfer) {
			b.args["timeout_seconds"] = 0.1
			id := b.Call(b.tool, b.args).Want("running").TaskID()
			testbed.Eventually(t, "the transfer starts", func() bool { return b.moved() > 1<<20 })
			stages, _ := filepath.Glob(filepath.Dir(b.dst) + "/.sshmcp-*")
			if info, err := os.Stat(strings.Join(stages, "")); err != nil || info.Mode().Perm() != 0o700 {
				t.Errorf("no private staging directory in %q", stages)
			}
			b.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled").WantNot("to /")
			if got := testbed.ReadFile(t, b.dst); got != "old" {
				t.Errorf("the destination has %d bytes", len(got))
			}
		})
	}, "bash", "sftp")
}

func TestTransferOfAChangingSource(t *testing.T) {
	t.Parallel()
	eachWay(t, testbed.Start(t, testbed.Options{}), 150*time.Millisecond, func(t *testing.T, b bigTransfer) {
		call := b.Start(b.tool, b.args)
		testbed.Eventually(t, "the transfer starts", func() bool { return b.moved() > 1<<20 })
		f, _ := os.OpenFile(b.src, os.O_WRONLY, 0)
		_, _ = f.WriteString("edit")
		_ = f.Close()
		call.Wait().WantError("changed while it was read")
		if got := testbed.ReadFile(t, b.dst); got != "old" {
			t.Errorf("the destination has %d bytes", len(got))
		}
	})
}

func TestTransferOfAGrowingLog(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		link := testbed.NewRelay(t, s.Host, 20*time.Millisecond)
		c, dir := testbed.Connect(t, link.Host), testbed.TempDir(t)
		s.WriteFile("logs/log", "first\n")
		log, err := os.OpenFile(s.Path("logs/log"), os.O_WRONLY, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer log.Close()
		// The relay is slower than the writer, so the log grows in every round trip.
		var rewrite atomic.Bool
		var writer sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		defer writer.Wait()
		defer stop()
		writer.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				if _, _ = fmt.Fprintln(log, "line", n); rewrite.Load() {
					_, _ = log.WriteAt(fmt.Append(nil, n), 0)
				}
				time.Sleep(time.Millisecond)
			}
		})
		download(c, "logs/log", dir).Want("done 1 file", "grew meanwhile")
		got := testbed.ReadFile(t, dir+"/log")
		if got == "" || !strings.HasPrefix(s.ReadFile("logs/log"), got) {
			t.Errorf("the copy is %q", got)
		}
		download(c, "logs", dir).WantError("incomplete: 0 files copied", "changed while it was read")
		rewrite.Store(true)
		download(c, "logs/log", dir).WantError("changed while it was read")
		if testbed.ReadFile(t, dir+"/log") != got {
			t.Error("a failure replaced the copy")
		}
	}, "bash", "busybox", "sftp")
}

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
		download(c, "/"+lie, dir+"/in").WantError(complaint)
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
