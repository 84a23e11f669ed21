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
	// Patience is how long a start or a login may take before it is tried again.
	Patience time.Duration
	// RouteDelay is how long after a login the peers may still send this node's traffic to its previous registration.
	// Headscale does not tell a node when its routes have become the primary ones.
	RouteDelay time.Duration

	daemon *tailscaled.Daemon
	// launch is what the daemon was started for, and key the one that it was last offered.
	launch    launch
	key       string
	nextLogin time.Time
	lastLogin time.Time
	// acknowledged is true once the manager has seen the current registration.
	acknowledged bool
}

// launch is what cannot change without a restart of the daemon.
type launch struct {
	// identity cannot change without a new registration either.
	identity string
	ca       string
}

// ensure returns nil once the daemon has a map of the network, and the peers have its routes.
func (t *Tunnel) ensure(ctx context.Context, config agentconfig.Config, hostname string, pods []netip.Prefix) error {
	want := launch{identity: fmt.Sprintln(config.ServerURL, config.Tag, hostname, pods), ca: config.CA}
	if t.daemon == nil || t.daemon.Exited() || t.launch != want {
		t.stop()
		if err := t.start(ctx, want, strings.HasPrefix(config.ServerURL, "https://")); err != nil {
			return err
		}
		t.key = config.AuthKey
	}
	status, err := t.daemon.Status(ctx)
	if err != nil {
		return err
	}

	patienceOver := !time.Now().Before(t.nextLogin)
	unregistered := slices.Contains(config.Unregistered, hostname)
	switch {
	case status.BackendState != tailscaled.Running && status.BackendState != tailscaled.Starting:
		if patienceOver || config.AuthKey != t.key {
			t.key, t.nextLogin, t.acknowledged = config.AuthKey, time.Now().Add(t.Patience), false
			t.lastLogin = time.Now()
			registration := tailscaled.Registration{ControlURL: config.ServerURL, Hostname: hostname, AdvertiseRoutes: pods}
			if err := t.daemon.Login(ctx, registration, config.AuthKey); err != nil {
				return err
			}
		}
		return fmt.Errorf("registering at %s", config.ServerURL)
	case !unregistered:
		t.acknowledged = true
	// A list that has named us all along may just be old. Headscale keeps a deleted node's stream open,
	// so being online proves nothing.
	case patienceOver && (t.acknowledged || !status.Self.Online):
		klog.FromContext(ctx).Info("Headscale no longer knows this node; registering again")
		t.stop()
		return errors.Join(errors.New("forgotten by Headscale"), os.RemoveAll(t.daemonDir()))
	}
	if time.Since(t.lastLogin) < t.RouteDelay {
		return errors.New("waiting for the peers to learn the routes")
	}
	return nil
}

func (t *Tunnel) daemonDir() string {
	return filepath.Join(t.StateDir, "tailscaled")
}

// start runs the daemon, on the state that it left if that was for the same identity.
func (t *Tunnel) start(ctx context.Context, want launch, tlsOnly bool) error {
	dir := t.daemonDir()
	identityFile, caFile := filepath.Join(dir, "identity"), filepath.Join(dir, "ca.crt")
	if last, _ := os.ReadFile(identityFile); string(last) == want.identity {
		t.nextLogin = time.Now().Add(t.Patience) // It resumes by itself.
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
	t.launch = want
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
