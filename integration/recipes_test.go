package integration

import (
	"bytes"
	"encoding/json"
	"image"
	"image/png"
	"regexp"
	"strings"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// A recipe is a transcript in docs/recipes.md. Its calls are made as they stand
// there, and each line of its replies must appear, with "…" for any text.
type recipe struct {
	t     *testing.T
	steps []string
	id    string
}

func readRecipe(t *testing.T, heading string, calls int) *recipe {
	t.Helper()
	_, section, _ := strings.Cut(testbed.ReadFile(t, "../docs/recipes.md"), "## "+heading)
	steps := strings.Split(strings.Split(section, "```")[1], "\n> ")[1:]
	if len(steps) != calls {
		t.Fatalf("the recipe takes %d calls, want %d", len(steps), calls)
	}
	return &recipe{t: t, steps: steps}
}

func (r *recipe) next(c *testbed.Client) testbed.Reply {
	r.t.Helper()
	tool, rest, _ := strings.Cut(r.steps[0], " ")
	r.steps = r.steps[1:]
	rest = strings.ReplaceAll(rest, `"ID"`, `"`+r.id+`"`)
	var args testbed.Args
	decoder := json.NewDecoder(strings.NewReader(rest))
	if err := decoder.Decode(&args); err != nil {
		r.t.Fatal(err)
	}
	reply := c.Call(tool, args)
	for line := range strings.Lines(strings.TrimSpace(rest[decoder.InputOffset():])) {
		pattern := regexp.QuoteMeta(strings.TrimSpace(line))
		reply.WantMatch(`(?m)^\s*` + strings.NewReplacer("…", ".*", "=ID", `=\S+`).Replace(pattern) + `\s*$`)
	}
	if reply.Is("running") {
		r.id = reply.TaskID()
	}
	return reply
}

func TestRecipeMendAService(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Password: sudoPassword, Sudoers: "tester ALL=(ALL) ALL"})
	server.ShAsRoot(`cd /usr/local/bin; umask 077
echo 'port = 80a' >/etc/shop.conf
echo 'shop: /etc/shop.conf line 1: bad port in "port = 80a"' >/var/log/shop.log
echo 'grep -qx "port = 8080" /etc/shop.conf && { sh -c "sleep 0.2; touch /run/shop.up" & }' >systemctl
echo 'until [ -e /run/shop.up ]; do sleep 0.1; done; echo ok' >curl
chmod 755 systemctl curl`)
	c, r := newScriptedPerson(t, sudoPassword).launch(server.Host), readRecipe(t, "Mend a service", 3)
	for range 3 {
		r.next(c)
	}
}

func TestRecipeTrainOvernight(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "python3")
	server := testbed.Start(t, testbed.Options{})
	c, r := testbed.Connect(t, server.As("gpu1")), readRecipe(t, "Train overnight", 4)
	var plot bytes.Buffer
	_ = png.Encode(&plot, image.NewGray(image.Rect(0, 0, 64, 48)))
	for name, content := range map[string]string{
		"drawn": plot.String(), ".gitignore": "cache\n", "cache/big": "x",
		"train.py": "import os, time\nprint('epoch 1')\nwhile not os.path.exists('../morning'): time.sleep(0.05)\nos.rename('drawn', 'loss.png')\nprint('saved loss.png')\n",
	} {
		testbed.WriteFile(t, c.Dir+"/model/"+name, content, 0o644)
	}
	r.next(c)
	r.next(c)
	c.CloseStdin()
	c.Wait()
	server.WriteFile("morning", "")
	c = c.Another()
	r.next(c)
	if images := r.next(c).Images; len(images) != 1 || !bytes.Equal(images[0].Data, plot.Bytes()) {
		t.Errorf("the reply has %d pictures", len(images))
	}
}

func TestRecipeAnswerAnInstaller(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Files: map[string]string{
		"install.sh": "#!/bin/sh\nprintf 'Install to ~/tool? [y/N] ' >/dev/tty; read -r a </dev/tty; [ $a = y ] && sleep 0.3 && echo Installed.\n",
	}})
	c, r := testbed.Connect(t, server.Host), readRecipe(t, "Answer an installer", 2)
	r.next(c)
	r.next(c)
}

func TestRecipeFindTheOddHost(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, acceptsNode)
	server.ShAsRoot(`echo '[ $LC_NODE = 17 ] && echo OpenSSL 3.0.11 || echo OpenSSL 3.0.17' >/usr/local/bin/openssl; chmod 755 /usr/local/bin/openssl`)
	readRecipe(t, "Find the odd host", 1).next(testbed.Connect(t, fleetOf(server.Host, 40)...))
}
