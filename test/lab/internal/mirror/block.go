package mirror

import (
	"net"
	"net/http"
	"strings"
	"sync"
)

// blocklist holds the addresses that get no Kubernetes release, as dl.k8s.io refuses some of Hetzner's.
type blocklist struct {
	mu      sync.Mutex
	pending int
	blocked map[string]bool
}

// BlockNext refuses the next n addresses that ask for a Kubernetes release, from then on. It lifts all earlier blocks.
func (m *Mirror) BlockNext(n int) {
	m.blocks.mu.Lock()
	defer m.blocks.mu.Unlock()
	m.blocks.pending, m.blocks.blocked = n, map[string]bool{}
}

// ServeHTTP implements http.Handler.
func (m *Mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if host, _, _ := net.SplitHostPort(r.RemoteAddr); strings.HasPrefix(r.URL.Path, "/release/") && m.blocks.refuses(host) {
		http.Error(w, "Your client does not have permission to get this URL", http.StatusForbidden)
		return
	}
	m.ServeMux.ServeHTTP(w, r)
}

func (b *blocklist) refuses(address string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pending > 0 && !b.blocked[address] {
		b.pending--
		b.blocked[address] = true
	}
	return b.blocked[address]
}
