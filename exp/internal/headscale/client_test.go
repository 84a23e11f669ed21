package headscale

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The controllers' tests run this client against the real server. These cover what version 0.29 never sends.

func TestRepliesOfLaterVersionsAndOfProxies(t *testing.T) {
	for _, c := range []struct {
		status      int
		body, want  string
		unreachable bool
	}{
		{http.StatusConflict, `{"detail": "creating user", "errors": [{"message": "exists"}]}`, "creating user: exists", false},
		{http.StatusBadGateway, `{"message": "no upstream"}`, "status 502", true},
		{http.StatusNotFound, `<html>`, "status 404", true},
		{http.StatusFound, ``, "status 302", true},
		{http.StatusOK, `<html>`, "not Headscale's", true},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/login")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		_, err := New(server.URL, "key", server.Client().Transport).Nodes(t.Context())
		server.Close()
		assert.ErrorContains(t, err, c.want)
		if c.unreachable {
			assert.ErrorAs(t, err, new(*UnreachableError))
		} else {
			assert.ErrorAs(t, err, new(*RefusedError))
		}
	}
}

func TestSocketThatSpeaksREST(t *testing.T) {
	dir, err := os.MkdirTemp("", "hs") //nolint:usetesting // t.TempDir may be too long for a socket.
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "socket")
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/v1/apikey", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"apiKey": "made"}`) })
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux}}
	server.Start()
	defer server.Close()

	key, err := CreateAPIKeyOnSocket(t.Context(), socket, time.Now())
	require.NoError(t, err)
	assert.Equal(t, "made", key)
}
