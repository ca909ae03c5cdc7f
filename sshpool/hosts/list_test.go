package hosts

import (
	"cmp"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestAliases(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	write(t, home+"/.ssh/conf.d/a", "Host included\n\tPort=2200\r\n")
	write(t, home+"/.ssh/conf.d/.old", "Host stale\n")
	write(t, home+"/.ssh/inner", "User inner\nHost unreachable db\n  Port 5\n")
	got, err := configOf(t, `Include conf.d/* # work
Host web "db" *.example !no no w?b -x
  HostName %h.example
  HostName second
Host db
  Include inner
  ProxyJump gate
Match all
  User everyone
`).Aliases()
	want := []Alias{
		{Name: "included", Port: "2200"},
		{Name: "web", HostName: "web.example"},
		{Name: "db", HostName: "db.example", User: "inner", Port: "5", Jump: "gate"},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v\nwant %v", got, err, want)
	}
}

func TestSampleAliasesAgreeWithSSH(t *testing.T) {
	needSSH(t)
	samples, _ := filepath.Glob("testdata/configs/*/config")
	for _, sample := range samples {
		name, dir := filepath.Base(filepath.Dir(sample)), filepath.Join(t.TempDir(), ".ssh")
		if err := os.CopyFS(dir, os.DirFS(filepath.Dir(sample))); err != nil {
			t.Fatal(err)
		}
		t.Setenv("HOME", filepath.Dir(dir))
		t.Setenv("CASE_DIR", dir)
		c := NewConfig(dir + "/config")
		aliases, err := c.Aliases()
		if (err != nil) != (name == "bom") {
			t.Errorf("%s: %v", name, err)
		}
		if strings.HasPrefix(name, "include") && len(aliases) == 0 && name != "include_inside_host" {
			t.Errorf("%s: no alias", name)
		}
		for _, a := range aliases {
			// What an alias's own block states can lose only to an earlier wildcard.
			h, err := c.Resolve(t.Context(), a.Name)
			if err != nil || strings.HasPrefix(name, "new_") || name == "basic_first_wins" {
				continue
			}
			port := strconv.Itoa(h.Port)
			if !strings.EqualFold(cmp.Or(a.HostName, h.HostName), h.HostName) || cmp.Or(a.User, h.User) != h.User || cmp.Or(a.Port, port) != port {
				t.Errorf("%s: listed %v, but ssh has %s@%s", name, a, h.User, h.Address())
			}
		}
	}
}

func TestBrokenConfigsAreNamed(t *testing.T) {
	dir := t.TempDir()
	for text, want := range map[string]string{
		"Host a\n  User \"b\n":  "config line 2: a quote is not closed",
		"\n\nHost\n":            `config line 3: "Host" has no value`,
		"# old Mac\rHost a\r":   "carriage returns",
		"\xff\xfeH\x00o\x00":    "byte order mark",
		"Include " + dir + "/*": "nested more than 16 deep",
	} {
		write(t, dir+"/twin", text)
		c := NewConfig(write(t, dir+"/config", text))
		_, listErr := c.Aliases()
		_, resolveErr := c.Resolve(t.Context(), "a")
		for _, err := range []error{listErr, cmp.Or(resolveErr, listErr)} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q gave %v, want %s", text, err, want)
			}
		}
	}
	if _, err := NewConfig(dir + "/missing").Aliases(); err == nil || !strings.Contains(err.Error(), "--ssh-config") {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestFiles(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/keys/web.pem", "")
	proxy, check := write(t, dir+"/my proxy", ""), write(t, dir+"/check", "")
	files := NewConfig(write(t, dir+"/config", "Include "+dir+"/later\nMatch user x\n  IdentityFile "+dir+"/keys/%h.pem\n"+
		`  UserKnownHostsFile "`+dir+`/known hosts" /dev/null`+"\nProxyCommand '"+proxy+"' %h "+dir+"\nMatch exec \""+check+" %h\"")).Files()
	if slices.Contains(files, dir) {
		t.Errorf("a directory is in %q", files)
	}
	for _, want := range []string{proxy, check, dir + "/config", dir + "/later", dir + "/keys/web.pem", dir + "/known hosts", account().HomeDir + "/.ssh/id_ed25519"} {
		if !slices.Contains(files, want) {
			t.Errorf("%s is not in %q", want, files)
		}
	}
}

func TestWordsAgreeWithSSH(t *testing.T) {
	needSSH(t)
	t.Parallel()
	random, file := rand.New(rand.NewPCG(1, 2)), t.TempDir()+"/config"
	const pieces = "abc \t\"'\\#"
	for range 150 {
		value := make([]byte, random.IntN(9))
		for i := range value {
			value[i] = pieces[random.IntN(len(pieces))]
		}
		text := "SendEnv x" + string(value)
		var l line
		err := l.parse(text)
		out, refusal := exec.Command("ssh", "-G", "-F", write(t, file, text), "web").Output()
		var want []string
		for printed := range strings.SplitSeq(string(out), "\n") {
			if word, ok := strings.CutPrefix(printed, "sendenv "); ok {
				want = append(want, word)
			}
		}
		if refused := err != nil || slices.Contains(l.args, ""); refused != (refusal != nil) || !refused && !slices.Equal(l.args, want) {
			t.Errorf("%q: got %q, %v; ssh has %q, %v", text, l.args, err, want, refusal)
		}
	}
}

func FuzzConfig(f *testing.F) {
	samples, _ := filepath.Glob("testdata/configs/*/config")
	for _, sample := range samples {
		text, _ := os.ReadFile(sample)
		f.Add(string(text))
	}
	dir := f.TempDir()
	f.Setenv("HOME", dir)
	f.Setenv("PATH", "")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "include") && (strings.ContainsAny(text, "/~%$") || strings.Contains(text, "..")) {
			return // It could read outside the test's directory.
		}
		c := NewConfig(write(t, dir+"/.ssh/config", text))
		aliases, _ := c.Aliases()
		seen := map[string]bool{}
		for _, a := range aliases {
			if spec, err := ParseSpec(a.Name); err != nil || spec != (Spec{Name: a.Name}) || seen[a.Name] {
				t.Fatalf("listed %q: %v", a.Name, err)
			}
			seen[a.Name] = true
		}
		if h, err := c.Resolve(t.Context(), "web"); err == nil && (h.Port < 1 || h.Port > 65535 || h.ConnectTimeout <= 0) {
			t.Fatalf("resolved to %+v", h)
		}
	})
}
