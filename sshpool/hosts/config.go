// Package hosts turns what a caller names into the settings that ssh would use for it.
//
// [Config.Resolve] asks "ssh -G", because only OpenSSH reads its config faithfully, and keeps the
// answer until a config file changes. Hosts that differ only in their addresses share an answer.
// Where no ssh is installed a library stands in, and lines that it would misread are refused.
// ssh cannot list aliases, so [Config.Aliases] reads the files itself.
package hosts

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	maxJumps = 16
	// volatileLife is how long an answer lasts when the config asks the world: Match exec, or DNS.
	volatileLife = 30 * time.Second
)

// Config is the person's SSH config. It follows edits, and is safe for concurrent use.
type Config struct {
	file string

	mu     sync.Mutex // guards source and view
	source *source
	view   *view
}

// view holds what has been worked out from one version of the config's text.
type view struct {
	source   *source
	volatile bool
	aliases  func() []Alias
	paths    func() []string
	library  func() (*library, error)
	flights  singleflight.Group
	answers  sync.Map // ssh's arguments to an answer
	firsts   sync.Map // the lines that hosts share to what ssh said of the first such host
}

type answer struct {
	host *Host // without Alias and Jump
	at   time.Time
}

// NewConfig returns the config in file, as ssh -F takes it, or OpenSSH's own for "". It does no I/O.
func NewConfig(file string) *Config { return &Config{file: file} }

func (c *Config) load() *view {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.source != nil && c.source.current() {
		return c.view
	}
	old, s := c.source, readSource(c.file)
	c.source = s
	if old == nil || old.digest != s.digest || old.err != nil || s.err != nil {
		c.view = &view{
			source:   s,
			volatile: slices.ContainsFunc(s.lines, asksTheWorld),
			aliases:  sync.OnceValue(s.aliases),
			paths:    sync.OnceValue(s.credentialPaths),
			library:  sync.OnceValues(s.library),
		}
	}
	return c.view
}

func asksTheWorld(l *line) bool {
	rest := strings.ToLower(l.rest)
	return l.keyword == "canonicalizehostname" ||
		l.keyword == "match" && (strings.Contains(rest, "exec") || strings.Contains(rest, "localnetwork"))
}

// Resolve returns the settings for an alias or [user@]hostname[:port], and for its jump hosts.
func (c *Config) Resolve(ctx context.Context, spec string) (*Host, error) {
	return c.resolve(ctx, c.load(), spec, "", nil)
}

// resolve takes jumps as ssh takes -J. Behind lists the hosts that are reached through this one.
func (c *Config) resolve(ctx context.Context, v *view, alias, jumps string, behind []string) (*Host, error) {
	spec, err := ParseSpec(alias)
	if err != nil {
		return nil, err
	}
	if behind = append(behind, alias); len(behind) > maxJumps {
		return nil, fmt.Errorf("ProxyJump goes in a loop or past %d hops (%s, ...). Give the first jump host \"ProxyJump none\"",
			maxJumps, strings.Join(behind[:4], " via "))
	}
	shared, err := c.lookUp(ctx, v, spec, jumps)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", alias, err)
	}
	h := *shared
	h.Alias = alias
	if h.proxyJump != "" {
		comma := strings.LastIndexByte(h.proxyJump, ',')
		last := strings.TrimPrefix(h.proxyJump[comma+1:], "ssh://")
		if h.Jump, err = c.resolve(ctx, v, last, h.proxyJump[:max(comma, 0)], behind); err != nil {
			return nil, err
		}
		h.key += "<" + h.Jump.key
	}
	return &h, nil
}

func (c *Config) lookUp(ctx context.Context, v *view, spec Spec, jumps string) (*Host, error) {
	id := strings.Join(spec.args(jumps), " ")
	cached := func() *Host {
		if a, ok := v.answers.Load(id); ok && (!v.volatile || time.Since(a.(answer).at) < volatileLife) {
			return a.(answer).host
		}
		return nil
	}
	if h := cached(); h != nil {
		return h, nil
	}
	flight := v.flights.DoChan(id, func() (any, error) {
		if h := cached(); h != nil {
			return h, nil
		}
		set, err := c.settings(v, spec, jumps)
		if err != nil {
			return nil, err
		}
		h := newHost(spec, jumps, set)
		v.answers.Store(id, answer{h, time.Now()})
		return h, nil
	})
	select {
	case result := <-flight:
		h, _ := result.Val.(*Host)
		return h, result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("ssh -G is still reading its config, so the host was not contacted: %w", context.Cause(ctx))
	}
}

func (c *Config) settings(v *view, spec Spec, jumps string) (settings, error) {
	program, err := exec.LookPath("ssh")
	if err != nil {
		lib, err := v.library()
		if err != nil {
			return nil, err
		}
		return lib.settings(spec, jumps), nil
	}
	set, err := v.askOnce(openSSH{program, c.file}, spec, jumps)
	if err != nil && v.source.err != nil {
		return nil, v.source.err // the same fault, in clearer words
	}
	return set, err
}
