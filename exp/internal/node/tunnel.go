package node

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/tailscaled"
)

// Tunnel keeps tailscaled running and registered.
type Tunnel struct {
	Program string
	// StateDir is the Tunnel's alone.
	StateDir string
	Socket   string
	Port     uint16
	// LoginTimeout is how long a start or a login may take before it is tried again.
	LoginTimeout time.Duration
	// RouteDelay is how long after a login the peers may still send this node's traffic to its previous registration.
	// Headscale does not tell a node when its routes have become the primary ones.
	RouteDelay time.Duration
	Clock      clock.PassiveClock

	daemon *tailscaled.Daemon
	// daemonConfig is what the daemon was started for, and key the one that it was last offered.
	daemonConfig daemonConfig
	key          string
	nextLogin    time.Time
	lastLogin    time.Time
	// acknowledged is true once config.Unregistered has shown that the manager knows the current registration.
	acknowledged bool
}

// daemonConfig is what cannot change without a restart of the daemon.
type daemonConfig struct {
	// identity cannot change without a new registration either.
	identity string
	ca       string
}

// ensure waits for nothing once the daemon has a map of the network, and the peers have its routes.
func (t *Tunnel) ensure(ctx context.Context, config agentconfig.Config, hostname string, pods []netip.Prefix) (waitingFor string, _ error) {
	want := daemonConfig{identity: fmt.Sprintln(config.ServerURL, config.Tag, hostname, pods), ca: config.CA}
	if t.daemon == nil || t.daemon.Exited() || t.daemonConfig != want {
		t.stop()
		if err := t.start(ctx, want, strings.HasPrefix(config.ServerURL, "https://")); err != nil {
			return "", err
		}
		t.key = config.AuthKey
	}
	status, err := t.daemon.Status(ctx)
	if err != nil {
		return "", err
	}

	timedOut := !t.Clock.Now().Before(t.nextLogin)
	unregistered := slices.Contains(config.Unregistered, hostname)
	switch {
	case status.BackendState != tailscaled.Running && status.BackendState != tailscaled.Starting:
		if timedOut || config.AuthKey != t.key {
			t.key, t.nextLogin, t.acknowledged = config.AuthKey, t.Clock.Now().Add(t.LoginTimeout), false
			t.lastLogin = t.Clock.Now()
			registration := tailscaled.Registration{ControlURL: config.ServerURL, Hostname: hostname, AdvertiseRoutes: pods}
			if err := t.daemon.Login(ctx, registration, config.AuthKey); err != nil {
				return "", err
			}
			klog.FromContext(ctx).Info("Began to register", "server", config.ServerURL, "hostname", hostname)
		}
		return "the registration at " + config.ServerURL, nil
	case !unregistered:
		t.acknowledged = true
	// If Unregistered has named this node since before its login, the list may just be old.
	// Headscale keeps a deleted node's stream open, so being online proves nothing.
	case timedOut && (t.acknowledged || !status.Self.Online):
		klog.FromContext(ctx).Info("Headscale no longer knows this node; registering again")
		t.stop()
		return "a new registration", os.RemoveAll(t.daemonDir())
	}
	if t.Clock.Since(t.lastLogin) < t.RouteDelay {
		return "the peers to learn the routes", nil
	}
	return "", nil
}

func (t *Tunnel) daemonDir() string {
	return filepath.Join(t.StateDir, "tailscaled")
}

// start runs the daemon, on the state that it left if that was for the same identity.
func (t *Tunnel) start(ctx context.Context, want daemonConfig, tlsOnly bool) error {
	dir := t.daemonDir()
	identityFile, caFile := filepath.Join(dir, "identity"), filepath.Join(dir, "ca.crt")
	if last, _ := os.ReadFile(identityFile); string(last) == want.identity {
		t.nextLogin = t.Clock.Now().Add(t.LoginTimeout) // It resumes by itself.
	} else {
		t.nextLogin = time.Time{}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(identityFile, []byte(want.identity), 0o600), os.WriteFile(caFile, []byte(want.ca), 0o600))
	if err != nil {
		return err
	}
	t.daemonConfig = want
	t.daemon, err = tailscaled.Start(ctx, tailscaled.Options{
		Program: t.Program, StateDir: dir, Socket: t.Socket, Port: t.Port, CAFile: caFile, TLSOnly: tlsOnly,
	})
	return err
}

func (t *Tunnel) stop() {
	if t.daemon != nil {
		t.daemon.Stop()
		t.daemon = nil
	}
}
