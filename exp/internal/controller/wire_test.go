package controller_test

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tailscale/hujson"

	"github.com/werft-capi/werft/exp/internal/firstkey"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/exp/internal/keyring"
	"github.com/werft-capi/werft/test/headscaletest"
)

// wire is a proxy in front of a test's Headscale. It counts, and loses replies on request.
type wire struct {
	backend string
	proxy   *httptest.Server
	// bypass sends the manager straight to a Headscale that serves TLS.
	bypass atomic.Bool
	// connected makes nodes look online and advertise what is approved. Only a running tailscaled could.
	connected     atomic.Bool
	polls, writes atomic.Int64
	// down is an outage, and failures counts the requests that met it.
	down     atomic.Bool
	failures atomic.Int64

	mu   sync.Mutex
	lose []string
}

func newWire(t *testing.T) *wire {
	w := &wire{backend: headscaletest.NewAddress()}
	w.proxy = httptest.NewServer(w.failWhileDown(&httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", w.backend },
		Transport:      &http.Transport{DisableKeepAlives: true},
		ModifyResponse: w.observe,
		ErrorLog:       log.New(io.Discard, "", 0),
	}))
	t.Cleanup(w.proxy.Close)
	return w
}

// failWhileDown answers with a reset, a closed connection, 502 and 503 in turn while w.down is set.
func (w *wire) failWhileDown(next http.Handler) http.HandlerFunc {
	return func(out http.ResponseWriter, in *http.Request) {
		if !w.down.Load() {
			next.ServeHTTP(out, in)
			return
		}
		if turn := int(w.failures.Add(1) % 4); turn >= 2 {
			out.WriteHeader(http.StatusInternalServerError + turn)
		} else if conn, _, err := http.NewResponseController(out).Hijack(); err == nil {
			_ = conn.(*net.TCPConn).SetLinger(-turn) // Zero sends a reset.
			_ = conn.Close()
		}
	}
}

func (w *wire) address() string {
	if w.bypass.Load() {
		return w.backend
	}
	return w.proxy.Listener.Addr().String()
}

// loseReplies drops the next reply to each of these requests, such as "POST /api/v1/user", once it is carried out.
func (w *wire) loseReplies(requests ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lose = append(w.lose, requests...)
}

func (w *wire) observe(resp *http.Response) error {
	request := resp.Request.Method + " " + resp.Request.URL.Path
	switch {
	case request == "GET /api/v1/policy":
		w.polls.Add(1)
	case request == "GET /api/v1/node" && w.connected.Load():
		return showConnected(resp)
	case resp.Request.Method != http.MethodGet && !strings.HasSuffix(request, "/check"):
		w.writes.Add(1)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if i := slices.Index(w.lose, request); i >= 0 {
		w.lose = slices.Delete(w.lose, i, i+1)
		return errors.New("lost")
	}
	return nil
}

func showConnected(resp *http.Response) error {
	defer resp.Body.Close()
	var reply struct{ Nodes []headscale.Node }
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return err
	}
	for i, node := range reply.Nodes {
		reply.Nodes[i].Online, reply.Nodes[i].AvailableRoutes = true, node.ApprovedRoutes
	}
	body, err := json.Marshal(reply)
	resp.Body = io.NopCloser(bytes.NewReader(body))
	resp.Header.Del("Content-Length")
	return err
}

// admin is a person with an API key of their own, who talks to Headscale directly.
type admin struct {
	*headscale.Client
	w   *world
	key string
}

func (w *world) admin(socket string) admin {
	w.Helper()
	key, err := firstkey.CreateOnSocket(w.Context(), socket, time.Now().Add(time.Hour))
	require.NoError(w, err)
	return admin{headscale.New("http://"+w.wire.backend, key, &http.Transport{DisableKeepAlives: true}), w, key}
}

func (a admin) post(path, body string) {
	a.w.Helper()
	req, err := http.NewRequestWithContext(a.w.Context(), http.MethodPost, "http://"+a.w.wire.backend+"/api/v1/"+path, strings.NewReader(body))
	require.NoError(a.w, err)
	req.Header.Set("Authorization", "Bearer "+a.key)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	require.NoError(a.w, err)
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	require.Equal(a.w, http.StatusOK, resp.StatusCode, "%s: %s", path, reply)
}

// register adds a node that never connects, and returns its ID. With a tag, it is the tag's and not the user's.
func (a admin) register(user, hostname, tag string) uint64 {
	a.w.Helper()
	if a.user(user) == nil {
		_, err := a.CreateUser(a.w.Context(), headscale.NewUser{Name: user})
		require.NoError(a.w, err)
	}
	key := "hskey-authreq-" + rand.Text()[:24]
	a.post("debug/node", fmt.Sprintf(`{"user": %q, "key": %q, "name": %q}`, user, key, hostname))
	a.post("node/register?user="+user+"&key="+key, "")
	nodes, err := a.Nodes(a.w.Context())
	require.NoError(a.w, err)
	id := slices.MaxFunc(nodes, func(a, b headscale.Node) int { return cmp.Compare(a.ID, b.ID) }).ID
	if tag != "" {
		a.post(fmt.Sprintf("node/%d/tags", id), fmt.Sprintf(`{"tags": [%q]}`, tag))
	}
	return id
}

// offer has a node register with a pre-auth key, and returns the server's refusal, if any.
func (a admin) offer(key, hostname string, routes ...string) string {
	a.w.Helper()
	refusal, err := headscaletest.Register(a.w.Context(), a.w.wire.backend, key, hostname, routes...)
	require.NoError(a.w, err)
	return refusal
}

func (a admin) join(key, hostname string, routes ...string) {
	a.w.Helper()
	require.Empty(a.w, a.offer(key, hostname, routes...))
}

func (a admin) user(name string) *headscale.User {
	a.w.Helper()
	found, err := a.FindUser(a.w.Context(), name)
	require.NoError(a.w, err)
	return found
}

func (a admin) nodeIDs(t require.TestingT) []uint64 {
	nodes, err := a.Nodes(a.w.Context())
	require.NoError(t, err)
	var ids []uint64
	for _, node := range nodes {
		ids = append(ids, node.ID)
	}
	return ids
}

func (a admin) policy(t require.TestingT) string {
	text, err := a.Policy(a.w.Context())
	require.NoError(t, err)
	return text
}

// allows asks Headscale itself whether its policy lets an address reach port 80 of another.
func (a admin) allows(t require.TestingT, from, to string) bool {
	plain, err := hujson.Standardize([]byte(a.policy(t)))
	require.NoError(t, err)
	var sections map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(plain, &sections))
	sections["tests"] = fmt.Appendf(nil, `[{"src": %q, "accept": ["%s:80"]}]`, from, to)
	tested, err := json.Marshal(sections)
	require.NoError(t, err)
	rejection, err := a.CheckPolicy(a.w.Context(), string(tested))
	require.NoError(t, err)
	if rejection != "" {
		require.Contains(t, rejection, "expected ALLOWED")
	}
	return rejection == ""
}

// valid returns the keys that the server would accept.
func valid(t require.TestingT, w *world, issuer keyring.Issuer) []headscale.Key {
	keys, err := issuer.List(w.Context())
	require.NoError(t, err)
	return slices.DeleteFunc(keys, func(key headscale.Key) bool { return !key.Expiration.After(time.Now()) })
}
