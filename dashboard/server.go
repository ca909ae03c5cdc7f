package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sshmcp/sshmcp/sshpool"
)

// A Server records what a pool does from the moment it is made, but opens no
// port until URL or Serve is called.
type Server struct {
	pool          *sshpool.Pool
	version, addr string
	entries       *entries
	token         string
	pagePass      string // unlocks the page's HTML and nothing else
	viewers       atomic.Int32
	closing       context.Context
	stop          context.CancelFunc
	running       sync.WaitGroup // the listener and the WebSockets

	mu   sync.Mutex // guards the fields below, and orders additions to running before Close
	http *http.Server
	base url.URL
}

// New returns a Server that prefers to listen at addr. It takes the pool's one observer.
func New(pool *sshpool.Pool, version, addr string) *Server {
	s := &Server{pool: pool, version: version, addr: addr, entries: newEntries(), token: rand.Text(), pagePass: rand.Text()}
	s.closing, s.stop = context.WithCancel(context.Background())
	pool.Observe(s.entries.observe)
	return s
}

// URL returns the address, with the token, of a session's page, or of the whole
// dashboard if session is empty. If need be it starts to listen, on any loopback
// port if the preferred one cannot be had.
func (s *Server) URL(session string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.http == nil && s.listen(s.addr, s.routes()) != nil {
		if err := s.listen("127.0.0.1:0", s.routes()); err != nil {
			return "", err
		}
	}
	return s.pageURL(session), nil
}

// Serve starts to listen at exactly addr, where it also offers mcp at /mcp to
// those who present bearer. It returns the dashboard's URL, and must precede URL.
func (s *Server) Serve(addr string, mcp http.Handler, bearer string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mux := http.NewServeMux()
	mux.Handle("/", s.routes())
	mux.Handle("/mcp", require(hasBearer, bearer, bearerAdvice, mcp))
	if err := s.listen(addr, mux); err != nil {
		return "", err
	}
	return s.pageURL(""), nil
}

func (s *Server) pageURL(session string) string {
	page := s.base
	page.Path, page.RawQuery = "/", "token="+s.token
	if session != "" {
		page.Path, page.RawPath = "/session/"+session, "/session/"+url.PathEscape(session)
	}
	return page.String()
}

func (s *Server) listen(addr string, handler http.Handler) error {
	if s.closing.Err() != nil {
		return errors.New("sshmcp is shutting down")
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(addr)
	// There is no WriteTimeout, because a stream at /mcp lasts as long as its session.
	s.http = &http.Server{
		Handler:           refuseForeign(host, handler),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	s.base = url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}
	s.running.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("the HTTP listener stopped", "error", err)
		}
	})
	return nil
}

// Close tells the viewers that sshmcp is exiting, and closes every connection.
func (s *Server) Close() {
	s.mu.Lock()
	s.stop()
	if s.http != nil {
		_ = s.http.Close()
	}
	s.mu.Unlock()
	s.running.Wait()
}
