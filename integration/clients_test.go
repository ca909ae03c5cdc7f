package integration

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/sshmcp/sshmcp/integration/testbed"
)

// The official TypeScript clients. Only the newer package speaks 2026-07-28.
func TestTypeScriptClients(t *testing.T) {
	t.Parallel()
	config := testbed.Config{Hosts: []testbed.Host{testbed.Start(t, testbed.Options{}).Host}}
	cmd := testbed.Command(t, config)
	env := map[string]string{}
	for _, pair := range cmd.Env {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	stdio, _ := json.Marshal(testbed.Args{"command": cmd.Path, "args": cmd.Args[1:], "env": env, "cwd": cmd.Dir})
	config.HTTP = true
	c := testbed.Launch(t, config)

	for transport, env := range map[string][]string{
		"stdio": {"SERVER=" + string(stdio)},
		"http":  {"MCP_URL=" + c.URL + "/mcp", "BEARER=" + c.Bearer},
	} {
		for _, client := range [][2]string{{"sdk", "legacy"}, {"client", "legacy"}, {"client", "modern"}} {
			t.Run(client[0]+"/"+client[1]+"/"+transport, func(t *testing.T) {
				runNode(t, env, "js/client.js", client[0], client[1])
			})
		}
	}
}

func TestInspectorFindsNoFaultInTheToolList(t *testing.T) {
	t.Parallel()
	c := testbed.Launch(t, testbed.Config{HTTP: true})
	for _, era := range []string{"legacy", "modern"} {
		out := runNode(t, nil, "../node_modules/.bin/mcp-inspector", "--cli", c.URL+"/mcp", "--header", "Authorization: Bearer "+c.Bearer,
			"--method", "tools/list", "--strict", "--protocol-era", era)
		// Warnings leave the exit code at 0, but add text to the JSON.
		if !json.Valid([]byte(out)) || !strings.Contains(out, `"ssh_exec"`) {
			t.Errorf("%s era:\n%s", era, out)
		}
	}
}

// The official suite's other scenarios need fixture tools, prompts or resources.
func TestConformanceScenarios(t *testing.T) {
	t.Parallel()
	if runNode(t, nil, "--print", "parseInt(process.versions.node) >= 22") != "true\n" {
		testbed.Skip(t, "Node 22 or later")
	}
	c := testbed.Launch(t, testbed.Config{HTTP: true})
	target, _ := url.Parse(c.URL)
	// The suite cannot send a token. The proxy adds it, and leaves Host and Origin alone.
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host
			r.Out.Header.Set("Authorization", "Bearer "+c.Bearer)
		},
		Transport: &http.Transport{DisableKeepAlives: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise a quick reply closes the request's body while it is still being forwarded.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()

	allPassed := regexp.MustCompile(`Passed: [1-9]\d*/\d+, 0 failed, 0 warnings`)
	for revision, scenarios := range map[string][]string{
		"2025-11-25": {"server-initialize", "server-session-lifecycle", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"},
		"2026-07-28": {"tools-list", "http-header-validation", "server-sse-multiple-streams", "dns-rebinding-protection"},
	} {
		for _, scenario := range scenarios {
			t.Run(revision+"/"+scenario, func(t *testing.T) {
				out := runNode(t, nil, "../node_modules/.bin/conformance", "server", "--url", proxy.URL+"/mcp",
					"--spec-version", revision, "--scenario", scenario)
				if !allPassed.MatchString(out) {
					t.Error(out)
				}
			})
		}
	}
}
