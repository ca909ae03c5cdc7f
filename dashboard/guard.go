package dashboard

import (
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"
)

const (
	tokenAdvice = "This needs the dashboard's current token. Open the whole link that your agent " +
		`(ssh_get_monitoring_url) or "sshmcp serve" gave you. Each start of sshmcp makes a new one.`
	bearerAdvice = `/mcp needs "Authorization: Bearer TOKEN", with SSHMCP_BEARER or the token that "sshmcp serve" printed.`
)

// refuseForeign keeps out other sites' pages, which give themselves away by
// their Origin or, after rebinding their name to our address, by their Host.
func refuseForeign(listenHost string, next http.Handler) http.Handler {
	own := func(u *url.URL) bool {
		name := u.Hostname()
		return net.ParseIP(name).IsLoopback() || strings.EqualFold(name, "localhost") ||
			name != "" && strings.EqualFold(name, listenHost)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !own(&url.URL{Host: r.Host}) {
			http.Error(w, "Foreign Host. Use a loopback name, or the name that was given to --listen.", http.StatusForbidden)
			return
		}
		for _, origin := range r.Header.Values("Origin") {
			if u, err := url.Parse(origin); err != nil || !own(u) {
				http.Error(w, "Foreign Origin. Other sites' pages cannot use sshmcp.", http.StatusForbidden)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

func require(has func(*http.Request, string) bool, token, advice string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if has(r, token) {
			next.ServeHTTP(w, r)
		} else {
			unauthorized(w, advice)
		}
	})
}

// hasToken also accepts the two ways in which a browser can present a token.
func hasToken(r *http.Request, token string) bool {
	_, subprotocol, _ := strings.Cut(r.Header.Get("Sec-WebSocket-Protocol"), "bearer.")
	subprotocol, _, _ = strings.Cut(subprotocol, ",")
	return hasBearer(r, token) || equal(r.URL.Query().Get("token"), token) || equal(subprotocol, token)
}

func hasBearer(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && equal(strings.TrimSpace(given), token)
}

func equal(given, secret string) bool {
	return secret != "" && subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

func unauthorized(w http.ResponseWriter, advice string) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	http.Error(w, advice, http.StatusUnauthorized)
}
