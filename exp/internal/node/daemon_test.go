package node

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"
)

// The real tailscaled needs root, and runs in the mesh scenario of the lab. Here the test binary plays it.
const playDaemon = "WERFT_TEST_PLAY_TAILSCALED"

// Files through which a test sees and steers the daemon, in its state folder.
const (
	loginFile   = "login.json"
	offlineFile = "offline"
	// refusedKey never gets the daemon running.
	refusedKey = "refused"
)

// login is the last request to log in.
type login struct {
	AuthKey     string
	UpdatePrefs json.RawMessage
}

func serveAsDaemon() error {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	dir, socket := flags.String("statedir", "", ""), flags.String("socket", "", "")
	if err := flags.Parse(os.Args[1:]); err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /localapi/v0/login-interactive", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /localapi/v0/start", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_ = os.WriteFile(filepath.Join(*dir, loginFile), body, 0o600)
	})
	mux.HandleFunc("GET /localapi/v0/status", func(w http.ResponseWriter, _ *http.Request) {
		state := "NeedsLogin"
		if key := lastLogin(*dir).AuthKey; key != "" && key != refusedKey {
			state = "Running"
		}
		_, err := os.Stat(filepath.Join(*dir, offlineFile))
		fmt.Fprintf(w, `{"BackendState": %q, "Self": {"Online": %t}}`, state, err != nil)
	})
	_ = os.Remove(*socket)
	listener, err := new(net.ListenConfig).Listen(context.Background(), "unix", *socket)
	if err != nil {
		return err
	}
	return http.Serve(listener, mux)
}

func lastLogin(dir string) (last login) {
	body, _ := os.ReadFile(filepath.Join(dir, loginFile))
	_ = json.Unmarshal(body, &last)
	return last
}
