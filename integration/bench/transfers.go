package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

const (
	up   = "up"
	down = "down"
)

func transferRows(b *bench) {
	for _, way := range []string{up, down} {
		b.row("256 MiB "+way, local, func(r *row) {
			r.copying(way, oneFile(r.size(256*mib))).raceWith(7, "scp", "rsync")
			r.wantLevel("scp")
		})
		b.row("256 MiB "+way, far, func(r *row) {
			r.copying(way, oneFile(r.size(256*mib))).raceWith(3, "scp", "rsync")
			r.wantLead(3, "scp")
		})
		for _, roundTrip := range []time.Duration{10 * ms, 150 * ms} {
			b.row("8 MB "+way, roundTrip, func(r *row) {
				c := r.copying(way, oneFile(r.size(8*mb)))
				c.enterBoth(c.byClient)
				c.enterPrograms("scp")
				r.race(3)
			})
		}
		for _, roundTrip := range roundTrips {
			b.row("100 kB "+way, roundTrip, func(r *row) { smallTransfer(r.copying(way, oneFile(100_000))) })
		}
		b.row("2,000 small files "+way, far, func(r *row) {
			r.copying(way, smallFiles(r.size(2000))).raceWith(3, "rsync")
			r.wantLead(1, "rsync")
		})
		b.row("2,000 unchanged files "+way, far, func(r *row) {
			c := r.copying(way, smallFiles(r.size(2000)))
			c.again = true
			c.raceWith(5, "rsync")
			r.wantLead(2, "rsync")
		})
		b.row("A tree 30 deep "+way, far, func(r *row) { r.copying(way, deepTree(r.size(600))).raceWith(3, "rsync") })
		b.row("A tree of mixed sizes "+way, far, func(r *row) { r.copying(way, mixedSizes(r.size(1000))).raceWith(3, "rsync") })
		b.row("uname while 256 MiB go "+way, far, func(r *row) { commandDuring(r.copying(way, oneFile(r.size(256*mib)))) })
	}
	b.row("256 MiB through a forward", local, func(r *row) { forward(r, 256*mib) })
	b.row("32 MiB through a forward", far, func(r *row) { forward(r, 32*mib) })
}

// A copying is one source, which each contender copies to a place of its own.
type copying struct {
	*site
	way    string
	source string // as the test sees it; a remote path reads the same on the server
	into   string
	sum    uint32
	tree   bool
	again  bool // keep the earlier copy
}

func (r *row) copying(way string, files shape) *copying {
	return r.site(testbed.Options{}).copying(way, files)
}

func (s *site) copying(way string, files shape) *copying {
	from, into := s.dir, s.server.Home
	if way == down {
		from, into = into, from
	}
	c := &copying{site: s, way: way, source: filepath.Join(from, "source"), into: into}
	_, lone := files["."]
	c.tree = !lone
	s.create(c.source, files)
	c.sum = s.checksum(c.source)
	return c
}

// checked has copyTo make the copy called name, and checks it.
func (c *copying) checked(name string, copyTo func(to string) float64) float64 {
	to := filepath.Join(c.into, name)
	elapsed := copyTo(to)
	c.equal("the checksum of the copy by "+name, c.checksum(to), c.sum)
	if !c.again {
		c.check(os.RemoveAll(to))
	}
	return elapsed
}

// call returns our tool for this way, and its arguments.
func (c *copying) call(to string) (string, args) {
	if c.way == up {
		return "sftp_upload", args{"host": alias, "local_path": c.source, "remote_path": to}
	}
	return "sftp_download", args{"host": alias, "remote_path": c.source, "local_path": to}
}

func (c *copying) byClient(client *testbed.Client) float64 {
	return c.checked(fmt.Sprint("sshmcp-", client.PID()), func(to string) float64 {
		return took(finish(client, client.Call(c.call(to))).Want("done"))
	})
}

func (c *copying) enterPrograms(programs ...string) {
	o := c.liveSSH(c.host)
	for _, program := range programs {
		c.peer(program, func() float64 {
			return c.checked(program, func(to string) float64 {
				from := c.source
				if c.tree {
					from += "/"
				}
				if c.way == up {
					to = alias + ":" + to
				} else {
					from = alias + ":" + from
				}
				elapsed, _ := c.time(o.command(program, from, to))
				return elapsed
			})
		})
	}
}

func (c *copying) raceWith(rounds int, programs ...string) {
	c.enter(c.byClient)
	c.enterPrograms(programs...)
	if c.again {
		c.warm()
	}
	c.race(rounds)
}

func smallTransfer(c *copying) {
	c.enterBoth(c.byClient)
	c.enterPrograms("scp")
	// At every delay, these two would add a minute to a run.
	if c.roundTrip == local || c.roundTrip == far {
		c.enterPeers()
	}
	c.raceWarm(6)
}

func (c *copying) enterPeers() {
	for _, peer := range []struct {
		name, tool string
		config     testbed.Config
	}{
		{sshMCP, "sftp-%sload-file", c.sshMCPConfig()},
		{sshManager, "ssh_%sload", c.sshManagerConfig()},
	} {
		client := c.launch(peer.config)
		c.peer(peer.name, func() float64 {
			return c.checked(peer.name, func(to string) float64 {
				_, ours := c.call(to)
				theirs := args{"server": "dev", "localPath": ours["local_path"], "remotePath": ours["remote_path"]}
				return took(client.Call(fmt.Sprintf(peer.tool, c.way), theirs).Want(""))
			})
		})
	}
}

func commandDuring(c *copying) {
	client := c.connect(testbed.Config{})
	uname := execOf("uname", c.uname())
	busy := &contender{name: stdio, ours: true}
	c.contenders = append(c.contenders, busy)
	c.checked(stdio, func(to string) float64 {
		transfer := client.Start(c.call(to))
		for len(busy.samples) == 0 || !transfer.Done() {
			time.Sleep(20 * ms)
			busy.samples = append(busy.samples, uname(client))
		}
		return took(finish(client, transfer.Wait()).Want("done"))
	})
	c.wantUnder(5 * millis(c.roundTrip))
}

// forward downloads from a service on the server's loopback.
func forward(r *row, size int) {
	size = r.size(size)
	s := r.site(testbed.Options{})
	service := serveBytes(r, size)
	fetchFrom := func(addr string) func() float64 {
		return func() float64 { return timed(func() { r.fetch(addr, size) }) }
	}
	reply := s.launch(testbed.Config{}).Call("ssh_forward", args{"host": alias, "remote": service}).Want("")
	for _, addr := range regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(reply.Text, -1) {
		if addr != service && r.find(stdio) == nil {
			r.ours(stdio, fetchFrom(addr))
		}
	}
	addr := fmt.Sprint("127.0.0.1:", testbed.FreePort(r))
	s.freshSSH(s.host).background("-L", addr+":"+service, alias)
	testbed.Eventually(r, "ssh forwards", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	r.peer("ssh -L", fetchFrom(addr))
	r.race(7)
	r.wantLevel("ssh -L")
}

// fetch reads all that addr sends, which must be size bytes.
func (r *row) fetch(addr string, size int) {
	conn, err := net.Dial("tcp", addr)
	r.check(err)
	defer conn.Close()
	n, err := io.Copy(io.Discard, conn)
	r.check(err)
	r.equal("the count of bytes", int(n), size)
}

// serveBytes sends size bytes to each caller, and returns its address.
func serveBytes(r *row, size int) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	var wg sync.WaitGroup
	wg.Go(func() {
		block := make([]byte, mib)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			for left := size; left > 0 && err == nil; left -= len(block) {
				_, err = conn.Write(block[:min(left, len(block))])
			}
			_ = conn.Close()
		}
	})
	r.Cleanup(func() {
		_ = listener.Close()
		wg.Wait()
	})
	return listener.Addr().String()
}
