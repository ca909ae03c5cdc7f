package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/coder/websocket/wsjson"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// floodInBrowser has the page time the gaps between the ticks of a fast timer.
func floodInBrowser(r *row) {
	w := r.site(testbed.Options{}).watched()
	tab := r.openTab(w.page.String())
	// The command's own text is on the screen too, so only a whole line counts.
	shows := func(line string) bool {
		text, _ := tab.evaluate(`document.querySelector("#terminal")?.innerText`).(string)
		return strings.Contains(strings.Join(strings.Fields(strings.ReplaceAll(text, "\n", "|")), ""), "|"+line+"|")
	}
	w.client.Exec("echo ready", args{"session": session}).Want("exit 0")
	testbed.Eventually(r, "the page shows the session", func() bool { return shows("ready") })
	tab.evaluate(`var stall = 0, last = performance.now();
		setInterval(() => { const now = performance.now(); stall = Math.max(stall, now - last); last = now }, 5)`)
	r.ours(stdio, func() float64 {
		w.client.Exec("seq 200; echo clear", args{"session": session}).Want("exit 0")
		testbed.Eventually(r, "the last flood is off the screen", func() bool { return shows("clear") && !shows(lastLine) })
		tab.evaluate("stall = 0")
		w.flood(r.size(100 * mb))
		testbed.Eventually(r, "the page shows the last line", func() bool { return shows(lastLine) })
		return tab.evaluate("stall").(float64)
	})
	r.race(3)
	r.wantUnder(250)
}

// A tab is a page in headless Chromium, driven by the DevTools protocol.
type tab struct {
	*row
	devtools socket
	session  string
}

func (r *row) openTab(address string) *tab {
	profile := testbed.TempDir(r)
	cmd := exec.Command(testbed.Need(r, "chromium"), "--headless", "--disable-gpu", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-port=0", "--user-data-dir="+profile)
	if os.Getuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it refuses to start otherwise
	}
	cmd.Env = append(os.Environ(), "HOME="+profile)
	r.check(cmd.Start())
	r.Cleanup(func() {
		defer time.AfterFunc(5*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait()
	})
	var port, path string
	testbed.Eventually(r, "Chromium listens", func() bool {
		text, _ := os.ReadFile(filepath.Join(profile, "DevToolsActivePort"))
		_, err := fmt.Sscan(string(text), &port, &path)
		return err == nil
	})
	t := &tab{row: r, devtools: r.dial("ws://127.0.0.1:"+port+path, nil)}
	target := t.call("Target.createTarget", args{"url": address})
	t.session = t.call("Target.attachToTarget", args{"targetId": target.TargetID, "flatten": true}).SessionID
	return t
}

type devtoolsResult struct {
	TargetID, SessionID string
	Result              struct{ Value any }
}

func (t *tab) call(method string, params args) devtoolsResult {
	request := args{"id": 1, "method": method, "params": params}
	if t.session != "" {
		request["sessionId"] = t.session
	}
	t.check(wsjson.Write(t.devtools.ctx, t.devtools.Conn, request))
	var reply struct {
		ID     int
		Result devtoolsResult
		Error  json.RawMessage
	}
	for reply.ID == 0 { // events have none
		t.check(wsjson.Read(t.devtools.ctx, t.devtools.Conn, &reply))
	}
	t.equal("the error of "+method, string(reply.Error), "")
	return reply.Result
}

func (t *tab) evaluate(expression string) any {
	return t.call("Runtime.evaluate", args{"expression": expression}).Result.Value
}
