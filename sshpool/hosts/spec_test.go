package hosts

import (
	"math/rand/v2"
	"net"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode"
)

var goodSpecs = map[string]Spec{
	"web":                   {Name: "web"},
	"prod/Web_1.example":    {Name: "prod/Web_1.example"},
	"bücher":                {Name: "bücher"},
	"me@web:2200":           {"me", "web", 2200},
	"me@corp.example@web":   {"me@corp.example", "web", 0},
	`CORP\me@web`:           {`CORP\me`, "web", 0},
	"::1":                   {Name: "::1"},
	"[10.0.0.1]":            {Name: "10.0.0.1"},
	"me@[fe80::1%eth0]:222": {"me", "fe80::1%eth0", 222},
}

var badSpecs = []string{
	"", "-oProxyCommand=x", "me@-x", "-l@web", "a b", "a\nb", "a\x00", "a;b", "$(x)", "`x`", "a|b", "a&b", "a>b", "a'b", `a"b`, `a\b`,
	"a*", "a,b", "%h", "~", "@web", "me@", `me\@web`, "m$e@web", "web:", "web:0", "web:65536", "web:+22", "web:ssh", "a:b:c", "[::1", "[::1]22",
	"[fe80::1%$(x)]", "a/../b", "ssh://web", "\xff", strings.Repeat("a", 600),
}

func TestParseSpec(t *testing.T) {
	for text, want := range goodSpecs {
		if got, err := ParseSpec(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range badSpecs {
		if got, err := ParseSpec(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func FuzzParseSpec(f *testing.F) {
	for text := range goodSpecs {
		f.Add(text)
	}
	for _, text := range badSpecs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := ParseSpec(text)
		if err != nil {
			return
		}
		for _, word := range []string{spec.User, spec.Name} {
			if strings.HasPrefix(word, "-") || strings.ContainsAny(word, "'\"`$;&|<>(){}[]*?!~,") ||
				strings.ContainsFunc(word, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
				t.Fatalf("%q gave %q", text, word)
			}
		}
		spec.Port = max(spec.Port, 1)
		full := strings.TrimPrefix(spec.User+"@"+net.JoinHostPort(spec.Name, strconv.Itoa(spec.Port)), "@")
		if again, err := ParseSpec(full); again != spec && len(full) <= maxSpec {
			t.Fatalf("%q gave %v, but %q gave %v, %v", text, spec, full, again, err)
		}
	})
}

func TestMatchAgreesWithARegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	word := func(letters string) string {
		b := make([]byte, random.IntN(7))
		for i := range b {
			b[i] = letters[random.IntN(len(letters))]
		}
		return string(b)
	}
	for range 20_000 {
		letters := []string{"aAb", "a/[", `]\^`}[random.IntN(3)]
		glob, name := word(letters+"*?"), word(letters)
		pattern := strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob))
		if want := regexp.MustCompile("(?i)^" + pattern + "$").MatchString(name); Match(glob, name) != want {
			t.Fatalf("Match(%q, %q) = %v", glob, name, !want)
		}
	}
	if Match(strings.Repeat("*a", 200)+"b", strings.Repeat("a", 500)) {
		t.Error("a match without the final b")
	}
}
