package mirror

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// The credentials of a Private mirror. The password has characters that a URL, a shell and TOML each need quoted.
const (
	Username = "lab"
	Password = `p@ss: "wo'rd\$/#`
)

// Private is an http.Handler that guards a mirror as private servers do. Downloads need Basic authentication.
// The registry needs a token for the repository, which /token gives for Basic authentication.
type Private struct {
	mirror http.Handler

	mu sync.Mutex
	// scopes has the scopes of each token.
	scopes map[string][]string
	served map[string][]string
}

// NewPrivate guards a mirror. It must be served over TLS.
func NewPrivate(mirror http.Handler) *Private {
	return &Private{mirror: mirror, scopes: map[string][]string{}, served: map[string][]string{}}
}

// Served returns the paths that were answered with success, by the client's IP address.
func (p *Private) Served() map[string][]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.served)
}

func (p *Private) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	username, password, _ := r.BasicAuth()
	switch {
	case strings.HasPrefix(r.URL.Path, "/v2/"):
		if scope := scopeOf(r.URL.Path); p.grants(r, scope) {
			p.forward(w, r)
		} else {
			challenge(w, fmt.Sprintf(`Bearer realm="https://%s/token",service="lab",scope=%q`, r.Host, scope))
		}
	case username != Username || password != Password:
		// Clients that first try OAuth's POST fall back to a GET when they get this.
		challenge(w, `Basic realm="lab"`)
	case r.URL.Path == "/token":
		p.issueToken(w, r.URL.Query()["scope"])
	default:
		p.forward(w, r)
	}
}

func challenge(w http.ResponseWriter, header string) {
	w.Header().Set("WWW-Authenticate", header)
	http.Error(w, "authentication required", http.StatusUnauthorized)
}

// scopeOf returns the scope that a registry's path needs, which is empty for /v2/ itself.
func scopeOf(path string) string {
	for _, kind := range []string{"/manifests/", "/blobs/"} {
		if repository, _, ok := strings.Cut(strings.TrimPrefix(path, "/v2/"), kind); ok {
			return "repository:" + repository + ":pull"
		}
	}
	return ""
}

func (p *Private) grants(r *http.Request, scope string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	scopes, issued := p.scopes[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	return issued && (scope == "" || slices.Contains(scopes, scope))
}

func (p *Private) issueToken(w http.ResponseWriter, scopes []string) {
	reply := struct {
		Token string `json:"token"`
	}{rand.Text()}
	p.mu.Lock()
	p.scopes[reply.Token] = scopes
	p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply)
}

func (p *Private) forward(w http.ResponseWriter, r *http.Request) {
	reply := &statusWriter{ResponseWriter: w}
	p.mirror.ServeHTTP(reply, r)
	if reply.status >= http.StatusBadRequest {
		return
	}
	client, _, _ := net.SplitHostPort(r.RemoteAddr)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.served[client] = append(p.served[client], r.URL.Path)
}

// statusWriter notes the status that a handler sets.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}
