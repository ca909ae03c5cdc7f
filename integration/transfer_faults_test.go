package integration

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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

// Under the race detector this takes seconds to make.
var bigContent = sync.OnceValue(func() string { return string(noise(1, bigSize)) })

func eachWay(t *testing.T, s *testbed.Server, roundTrip time.Duration, test func(*testing.T, bigTransfer)) {
	// These mostly wait, so they need no turn of their own among the parallel tests.
	var both sync.WaitGroup
	defer both.Wait()
	for _, tool := range []string{"sftp_upload", "sftp_download"} {
		run := func(t *testing.T) {
			link, local, remote := testbed.NewRelay(t, s.Host, roundTrip), testbed.TempDir(t)+"/f", tool+"/f"
			// The usual wait is too short for a busy machine, when half of it goes on redialling.
			c := testbed.Launch(t, testbed.Config{Hosts: []testbed.Host{link.Host}, Flags: []string{"--max-wait=80s"}})
			b := bigTransfer{c, link, tool, onHost("local_path", local, "remote_path", remote, "timeout_seconds", 80), local, s.Path(remote)}
			if tool == "sftp_download" {
				b.src, b.dst = b.dst, b.src
			}
			s.WriteFile(remote, "")
			testbed.WriteFile(t, b.src, bigContent(), 0o644)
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

// tapped returns host behind a link that calls tap before it passes on anything that sshmcp sends.
func tapped(t *testing.T, host testbed.Host, tap func()) testbed.Host {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	addr := host.Addr()
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", addr)
			if err != nil {
				t.Error(err)
				return
			}
			running.Go(func() { _, _ = io.Copy(far, io.TeeReader(near, tapWriter(tap))); _ = far.Close() })
			running.Go(func() { _, _ = io.Copy(near, far); _ = near.Close() })
		}
	})
	host.Port = listener.Addr().(*net.TCPAddr).Port
	return host
}

type tapWriter func()

func (tap tapWriter) Write(p []byte) (int, error) {
	tap()
	return len(p), nil
}

func TestTransferOfAGrowingLog(t *testing.T) {
	onFileHosts(t, nil, func(t *testing.T, s *testbed.Server) {
		s.WriteFile("logs/log", "first\n")
		log, err := os.OpenFile(s.Path("logs/log"), os.O_WRONLY, 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = log.Close() })
		var lines atomic.Int64
		var rewrite atomic.Bool
		c, dir := testbed.Connect(t, tapped(t, s.Host, func() {
			n := lines.Add(1)
			if _, _ = fmt.Fprintln(log, "line", n); rewrite.Load() {
				_, _ = log.WriteAt(fmt.Append(nil, n), 0)
			}
		})), testbed.TempDir(t)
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

// Dropbear 2022.83 closes a channel that is not yet started whenever the program of another one ends.
func TestTransferOutlivesAChannelThatEndsInSilence(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{Shell: "$DIR/home/login", Files: map[string]string{
		"login": "#!/bin/sh\nrm ~/once 2>/dev/null && exit\nexec bash \"$@\"\n",
	}})
	c := testbed.Connect(t, s.Host)
	c.Exec("touch once").Want("exit 0")
	upload(c, localTree(t, "f"), "copy").Want("done 1 file")
	if s.Exists("once") {
		t.Error("no channel ended in silence")
	}
}

func TestTransferCutWhileTheHostPublishes(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{})
	// The first mv outlives its link, and ends just before the retry removes what was staged.
	s.WriteFile("/usr/local/bin/mv", `#!/bin/sh
mkdir ~/moving 2>/dev/null && until [ -e ~/removing ]; do sleep 0.02; done
/bin/mv "$@" && touch ~/moved
`)
	s.WriteFile("/usr/local/bin/rm", `#!/bin/sh
[ ! -e ~/moving ] || { touch ~/removing; until [ -e ~/moved ]; do sleep 0.02; done; }
exec /bin/rm "$@"
`)
	link, src := testbed.NewRelay(t, s.Host, 0), localTree(t, "d/f")
	call := testbed.Connect(t, link.Host).Start("sftp_upload", onHost("local_path", src, "remote_path", "copy"))
	testbed.Eventually(t, "the host publishes", func() bool { return s.Exists("moving") })
	link.Cut()
	call.Wait().Want("done")
	wantEntries(t, s.Path("copy"), "d d/f")
}
