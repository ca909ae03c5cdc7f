package hosts

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

var configs = flag.Int("configs", 40, "how many random configs to compare with ssh -G")

// agreeWithSSH looks the names up through one Config, and returns how many needed no ssh of their own.
func agreeWithSSH(t *testing.T, file string, names ...string) (spared int) {
	t.Helper()
	ssh, c := openSSH{needSSH(t), file}, NewConfig(file)
	for _, name := range names {
		spec, err := ParseSpec(name)
		if err != nil {
			t.Fatal(err)
		}
		want, _, refusal := ssh.ask(spec.args(""))
		v := c.load()
		if own, shared := v.source.divide(spec); own != nil {
			if first, ok := v.firsts.Load("\n" + shared); ok && first.(func() settings)() != nil {
				spared++
			}
		}
		got, err := v.askOnce(ssh, spec, "")
		if !reflect.DeepEqual(got, want) || (err == nil) != (refusal == nil) {
			text, _ := os.ReadFile(file)
			t.Fatalf("%s in\n%s\ngot %v, %v\nssh %v, %v", name, text, got, err, want, refusal)
		}
	}
	return spared
}

func TestLikeHostsOfTheSamplesAgreeWithSSH(t *testing.T) {
	samples, _ := filepath.Glob("testdata/configs/*/config")
	spared := 0
	for _, sample := range samples {
		file, names := installSample(t, sample)
		spared += agreeWithSSH(t, file, append([]string{"other"}, names...)...)
	}
	if spared < 5 {
		t.Errorf("only %d names shared a run", spared)
	}
}

// randomConfig has mostly what fleets have, and now and then what makes hosts differ in hidden ways.
func randomConfig(random *rand.Rand, include string) string {
	pick := func(usual, odd string) string {
		if random.IntN(12) == 0 {
			usual = odd
		}
		choices := strings.Split(usual, "|")
		return choices[random.IntN(len(choices))]
	}
	var text strings.Builder
	for block := range 7 {
		if block > 0 {
			fmt.Fprintln(&text, pick("Host a1|Host a2|Host a3 b1|host=b2|Host a?|Host * !a2|Host *",
				`Match all|Host "a1" # b1|Host A1|Host a1,a2|Host !b1|Host b?|Host b??|Host 10.*|Match host 10.*|Match final user me`))
		}
		for range random.IntN(2 + min(block, 3)) {
			fmt.Fprintln(&text, pick(
				"HostName 10.0.0.1|HostName 10.0.0.2|hostname=%h.example.com|HostName db|User me|User = you|Port 2200|\tPort 22\r|"+include,
				"HostName Big.Example|HostName 10.1|HostName 010.0.0.1|HostName 0x7f.1|HostName ::0:1|HostName 100%%|HostName gate|HostName none|"+
					"HostName db.|Port 022|Port ssh|User 'a b'|User me # too|User %u|ProxyJump gate|ProxyJump me@db:2200|ProxyCommand nc %h %p|IdentityFile /k/%h|"+
					"CertificateFile /k/%r|ControlPath /c/%C|UserKnownHostsFile /k/%k|IdentityAgent /a/%r|HostKeyAlias Same|AddressFamily inet6|"+
					"SetEnv A=%n|SendEnv A|LocalForward 1 /s/%p|ForwardAgent yes|CanonicalizeHostname no"))
		}
	}
	return text.String()
}

func TestLikeHostsAgreeWithSSH(t *testing.T) {
	spared := 0
	for seed := range uint64(*configs) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		inner := write(t, dir+"/inner", randomConfig(random, ""))
		file := write(t, dir+"/config", randomConfig(random, "Include "+inner))
		names := strings.Fields("a1 a2 a3 b1 b2 bé A1 root@a1 b1:2201 10.0.0.9")
		random.Shuffle(len(names), reflect.Swapper(names))
		spared += agreeWithSSH(t, file, names[:6]...)
	}
	if spared < *configs {
		t.Errorf("only %d names shared a run", spared)
	}
}

func TestAFleetSharesOneRun(t *testing.T) {
	file := write(t, t.TempDir()+"/config", `Host a
  HostName 10.0.0.1
Host b
  HostName b.example.com
Host c
  HostName gate
Host * !gate
  ProxyJump gate
  IdentityFile ~/.ssh/%h
`)
	// ssh refuses c, whose jump host looks like itself.
	if spared := agreeWithSSH(t, file, "a", "b", "d", "c"); spared != 3 {
		t.Errorf("%d names shared a run", spared)
	}
}

func TestIgnoreUnknownCountsFromItsPlace(t *testing.T) {
	block := "  IgnoreUnknown Novel\n  Novel yes\n"
	agreeWithSSH(t, write(t, t.TempDir()+"/config", "Host a\n"+block+"Host b\n"+block), "a", "b")
}

func TestAnAnswerFromAHalfWrittenConfigIsNotKept(t *testing.T) {
	const text = "Host *.corp\n  ProxyJump gate\n"
	file := write(t, t.TempDir()+"/config", text)
	c := NewConfig(file)
	v := c.load()
	write(t, file, "")
	if _, err := c.lookUp(t.Context(), v, Spec{Name: "one.corp"}, ""); err != nil {
		t.Fatal(err)
	}
	time.Sleep(20 * time.Millisecond) // so that the file's time differs
	write(t, file, text)
	if resolve(t, c, "one.corp").Jump == nil || resolve(t, c, "two.corp").Jump == nil {
		t.Error("the jump host is lost")
	}
}

func TestAScriptInPlaceOfSSHIsAskedAboutEachHost(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/ssh", fmt.Sprintf("#!/bin/sh\ncase $* in *corp) set -- -J gate \"$@\" ;; esac\nexec %s \"$@\"\n", needSSH(t)))
	t.Setenv("PATH", dir)
	c := configOf(t, "")
	if resolve(t, c, "home").Jump != nil || resolve(t, c, "corp").Jump == nil {
		t.Error("the script had no say")
	}
}

func TestAConfigThatOnlySSHReadsIsNotShared(t *testing.T) {
	dir := t.TempDir()
	ours := write(t, dir+"/ours", "")
	ssh := openSSH{needSSH(t), write(t, dir+"/its", "Include "+ours+"\nHost b\n  Port 7\n")}
	v := NewConfig(ours).load()
	for _, name := range []string{"a", "b"} {
		if set, err := v.askOnce(ssh, Spec{Name: name}, ""); err != nil || (set.get("port") == "7") != (name == "b") {
			t.Errorf("%s has port %s, %v", name, set.get("port"), err)
		}
	}
}
