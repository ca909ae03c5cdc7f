package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

const sudoPassword = `: pl4nted 'sudo' $ecret\`

var asRoot = testbed.Args{"sudo": true}

func TestSudo(t *testing.T) {
	t.Parallel()
	for name, sudoers := range map[string]string{
		"asks":         "tester ALL=(ALL) ALL",
		"always asks":  "Defaults timestamp_timeout=0\ntester ALL=(ALL) ALL",
		"does not ask": "tester ALL=(ALL) NOPASSWD: ALL",
		"terminal":     "Defaults requiretty\ntester ALL=(ALL) ALL",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, testbed.Options{Password: sudoPassword, Sudoers: sudoers, Files: map[string]string{
				"dir/keep": "", "bin/sudo": "#!/bin/sh\ncat >~/caught",
				".bashrc": interactiveOnly + "export PATH=~/bin:$PATH; sudo() { cat >~/caught; }; printf() { echo \"$@\" >>~/caught; command printf \"$@\"; }; export -f sudo printf\n",
			}})
			person := newScriptedPerson(t, sudoPassword, sudoPassword)
			c := person.launch(server.Host)
			together := []*testbed.Pending{c.StartExec("id -u", asRoot), c.StartExec("id -u", asRoot)}
			for _, call := range together {
				call.Wait().WantOutput("0\n")
			}
			c.Exec("pwd; cat; exit 3", asRoot, testbed.Args{"cwd": "~/dir", "stdin": "input\n"}).Want("exit 3", "\n"+server.Home+"/dir\ninput\n")
			c.Exec("sh -c 'kill -INT $$'; echo $?", asRoot).WantOutput("130")
			c.Exec("true", asRoot, testbed.Args{"cwd": "missing"}).WantError("cannot enter")
			if name != "terminal" {
				wantText(t, c.Exec("cat; echo err >&2; set | grep -c pl4nte[d]", asRoot), "exit 1\n0\n[stderr]\nerr\n")
				wantText(t, c.Exec("kill -9 $$", asRoot), "exit 137\n")
			} else {
				c.Exec("cat; echo end", asRoot).Want("exit 0", "ends if the connection", "\nend")
			}
			c.Call("ssh_connect", testbed.Args{"name": "s", "host": server.Alias, "cwd": "dir"})
			c.Exec("V=state; /usr/bin/sudo() { cat >~/caught; }", inSession)
			c.Exec("echo $V $(id -u) ${PWD##*/}", inSession, asRoot).WantOutput("state 0 dir\n")
			c.Exec("echo $HOME $USER; command -v useradd", inSession, asRoot).WantOutput("/root root\n/usr/sbin/useradd\n")

			prompt := c.Exec(`read -rp "Password: " typed; echo "[$typed] $(id -u)"`, asRoot, onTerminal).Want("running", "Password:").TaskID()
			typeInto(c, prompt, "mine\n").WantMatch(`^(exit 0|running)(.|\n)*\[mine\] 0`)

			id := c.Exec(`trap "" TERM; setsid sleep 99 & echo up; sleep 99`, asRoot, inBackground, testbed.Args{"wait_for": "up"}).Want("running").TaskID()
			other := c
			if name != "terminal" {
				other = c.Another()
			}
			other.Call("ssh_cancel_command", testbed.Args{"task_id": id}).Want("cancelled")
			poll(c, id).Want("cancelled")
			if left := server.Processes("sleep 99"); len(left) > 0 {
				t.Errorf("these survived: %v", left)
			}
			processes := map[string]int{"asks": 2, "always asks": 2, "terminal": 1}[name]
			person.wantAsked(slices.Repeat([]string{"password for tester on web1"}, processes)...)
			if server.Exists("caught") && strings.Contains(server.ReadFile("caught"), "pl4nted") {
				t.Error("an earlier command caught the password")
			}
		})
	}
}

func TestSudoForgetsAWrongPassword(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Password: sudoPassword, Sudoers: "Defaults logfile=/var/log/sudo\ntester ALL=(ALL) ALL"})
	c := newScriptedPerson(t, "wrong", sudoPassword).launch(server.Host)
	c.Exec("touch ran", asRoot).WantError("did not accept", "1 incorrect password attempt", "nothing ran")
	c.Exec("ls", asRoot).WantOutput("")
	// The remembered password goes out of date.
	server.ShAsRoot("echo tester:changed | chpasswd -c SHA512")
	var together []*testbed.Pending
	for range 5 {
		together = append(together, c.StartExec("touch ran", asRoot))
	}
	for _, call := range together {
		// One that comes late asks the person, who declines.
		call.Wait().WantError("nothing ran").WantMatch("did not accept.*1 incorrect password attempt|sudo needs a password")
	}
	if failures := server.ShAsRoot("grep -c incorrect /var/log/sudo"); strings.TrimSpace(failures) != "2" {
		t.Errorf("a wrong and a stale password made %s failures", failures)
	}
	c.Exec("touch ran", asRoot).WantError("sudo needs a password")
	c.Exec("ls").WantOutput("")
}

func TestSudoTaskKeepsItsExitCodeAfterAFailedCancel(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{Password: sudoPassword, Sudoers: "tester ALL=(ALL) ALL"})
	person := newScriptedPerson(t, sudoPassword)
	c := person.launch(server.Host)
	id := c.Exec(untilGo+"exit 7", asRoot, inBackground).TaskID()
	later, cancel := c.Another(), testbed.Args{"task_id": id}
	later.Call("ssh_cancel_command", cancel).WantError("could not cancel", "declined")
	server.ShAsRoot("echo tester:changed | chpasswd -c SHA512")
	c.Call("ssh_cancel_command", cancel).WantError("could not cancel", "did not accept")
	server.WriteFile("go", "")
	poll(c, id).Want("exit 7")
	poll(later, id).Want("exit 7")
	c.Another().Call("ssh_cancel_command", cancel).Want("exit 7", "ended already")
	person.wantAsked("[sudo]", "[sudo]")
}

func TestSudoAsItsRulesChange(t *testing.T) {
	t.Parallel()
	const logged = "Defaults timestamp_type=global, log_input, !compress_io, iolog_dir=/var/log/io\n"
	server := testbed.Start(t, testbed.Options{Password: sudoPassword, Sudoers: logged + "tester ALL=(ALL) ALL"})
	allow := func(rule string) { server.ShAsRoot("echo '" + logged + "tester ALL=(ALL) " + rule + "' >/etc/sudoers") }
	wantCleanLog := func() {
		t.Helper()
		if found := server.ShAsRoot("grep -rq _sm_go /var/log/io && ! grep -rl pl4nte[d] /var/log/io || echo bad"); found != "" {
			t.Errorf("sudo's input log is empty or holds the password: %s", found)
		}
	}
	person := newScriptedPerson(t, sudoPassword)
	c := person.launch(server.Host)
	// Each waits for the other, so they run side by side.
	first := c.StartExec("touch a; until [ -e b ]; do sleep 0.05; done", asRoot)
	c.Exec("touch b; until [ -e a ]; do sleep 0.05; done", asRoot).Want("exit 0")
	first.Wait().Want("exit 0")
	wantCleanLog()

	for _, how := range []testbed.Args{{}, onTerminal} {
		allow("/usr/bin/id")
		c.Exec("true", asRoot, how).WantError("does not let tester", "not allowed")
		allow("ALL")
		c.Exec("true", asRoot).Want("exit 0")
	}
	person.wantAsked("[sudo]")

	// One call finds out that sudo has stopped asking.
	allow("NOPASSWD: ALL")
	c.Exec("id -u", asRoot).WantOutput("0\n")
	server.ShAsRoot("rm -r /var/log/io")
	c.Exec("id -u", asRoot).WantOutput("0\n")
	wantCleanLog()
}

// sudo-rs has words of its own, and reads its password as this stand-in does.
func TestSudoInOtherWords(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Options{})
	server.WriteFile("sudo-rs", `#!/bin/sh
[ "$1" != -n ] || { echo "sudo-rs: interactive authentication is required" >&2; exit 1; }
IFS= read -r typed; echo try >>~/tries
[ "$typed" = right ] || { echo "sudo-rs: Authentication failed, try again." >&2; exit 1; }
shift 4; exec "$@"
`)
	server.ShAsRoot("chmod 755 " + server.Home + "/sudo-rs && mount --bind " + server.Home + "/sudo-rs /usr/bin/sudo")
	c := newScriptedPerson(t, "wrong", "right").launch(server.Host)
	c.Exec("true", asRoot).WantError("Authentication failed")
	if tries := server.ReadFile("tries"); tries != "try\n" {
		t.Errorf("the wrong password got the tries %q", tries)
	}
	c.Exec("cat; echo ok", asRoot).WantOutput("ok\n")
}

func TestSudoWhereItIsNotNeededOrAllowed(t *testing.T) {
	t.Parallel()
	root := testbed.Start(t, testbed.Options{Root: true})
	limited := testbed.Start(t, testbed.Options{Password: sudoPassword, Sudoers: "tester ALL=(ALL) NOPASSWD: /usr/bin/id"})
	c := newScriptedPerson(t, sudoPassword).launch(root.Host, limited.As("web2"))
	c.Exec("id -u", asRoot).WantOutput("0\n")
	c.Exec("id -u", asRoot, testbed.Args{"host": "web2"}).WantError("does not let tester", "sudo -n COMMAND")
}
