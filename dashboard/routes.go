package dashboard

import (
	"embed"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

//go:embed page.html static
var assets embed.FS

// xterm.js writes style elements and attributes. A style cannot fetch anything
// under this policy, and no text can become markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func (s *Server) routes() http.Handler {
	private := http.NewServeMux()
	private.HandleFunc("GET /api/status", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, map[string]any{"status": "ok", "version": s.version, "sessions": len(s.pool.Sessions())})
	})
	private.HandleFunc("GET /api/sessions", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, s.sessions())
	})
	private.HandleFunc("GET /ws/dashboard", s.serveState)
	private.HandleFunc("GET /ws/{kind}/{name}", s.serveOutput)

	pages := http.NewServeMux()
	pages.Handle("/", require(hasToken, s.token, tokenAdvice, private))
	pages.HandleFunc("GET /{$}", s.servePage)
	pages.HandleFunc("GET /session/{name}", s.servePage)
	pages.Handle("GET /static/", http.FileServerFS(assets))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		pages.ServeHTTP(w, r)
	})
}

// servePage sets a cookie so that the page can be reloaded once the token has
// left the address bar. Browsers send a cookie to every port of an address,
// forwarded ones too, so this one opens nothing but the page's empty frame.
func (s *Server) servePage(w http.ResponseWriter, r *http.Request) {
	name := "sshmcp-" + (&url.URL{Host: r.Host}).Port()
	if cookie, err := r.Cookie(name); !hasToken(r, s.token) && (err != nil || !equal(cookie.Value, s.pagePass)) {
		unauthorized(w, tokenAdvice)
		return
	}
	http.SetCookie(w, &http.Cookie{Name: name, Value: s.pagePass, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
	http.ServeFileFS(w, r, assets, "page.html")
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}
