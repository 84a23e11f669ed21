package tailscaled_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/exp/internal/tailscaled"
)

// start runs a shell script as the daemon, in its state folder. api, if set, serves its socket.
func start(t *testing.T, script string, api http.HandlerFunc) (_ *tailscaled.Daemon, dir string) {
	dir, err := os.MkdirTemp("", "daemon") //nolint:usetesting // t.TempDir may be too long for a socket.
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	options := tailscaled.Options{Program: filepath.Join(dir, "program"), StateDir: dir, Socket: filepath.Join(dir, "socket"), Port: 7, CAFile: "ca", TLSOnly: true}
	require.NoError(t, os.WriteFile(options.Program, []byte("#!/bin/sh\ncd \"$TS_LOGS_DIR\"\n"+script), 0o700))
	if api != nil {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", options.Socket)
		require.NoError(t, err)
		server := &http.Server{Handler: api}
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(func() { assert.NoError(t, server.Close()) })
	}
	daemon, err := tailscaled.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(daemon.Stop)
	return daemon, dir
}

func TestTheDaemonGetsItsOptionsAndIsStoppedWithTERM(t *testing.T) {
	daemon, dir := start(t, `trap 'touch cleaned; exit' TERM; echo "$* $SSL_CERT_FILE $TS_FORCE_NOISE_443" >started; while sleep 0.01; do :; done`, nil)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		started, _ := os.ReadFile(filepath.Join(dir, "started"))
		assert.Equal(c, fmt.Sprintf("--no-logs-no-support --tun=tailscale0 --port=7 --statedir=%s --socket=%[1]s/socket ca true\n", dir), string(started))
	}, time.Minute, 10*time.Millisecond)
	assert.False(t, daemon.Exited())
	daemon.Stop()
	assert.True(t, daemon.Exited())
	assert.FileExists(t, filepath.Join(dir, "cleaned"))
}

func TestACrashIsNoticed(t *testing.T) {
	daemon, _ := start(t, "exit 1", nil)
	require.Eventually(t, daemon.Exited, time.Minute, 10*time.Millisecond)
	_, err := daemon.Status(t.Context())
	assert.ErrorContains(t, err, "calling tailscaled")
}

func TestARefusedLoginStopsAndDoesNotQuoteTheKey(t *testing.T) {
	daemon, _ := start(t, "exec sleep 600", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, "/localapi/v0/start", r.URL.Path)
		assert.Contains(t, string(body), `"AuthKey":"secret"`)
		http.Error(w, "busy", http.StatusConflict)
	})
	assert.EqualError(t, daemon.Login(t.Context(), tailscaled.Registration{}, "secret"), "tailscaled refused start: busy")
}
