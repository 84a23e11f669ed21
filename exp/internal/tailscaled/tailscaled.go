// Package tailscaled runs the daemon as a child process and drives it through its local API.
//
// Tailscale promises no stability for that API. The daemon ships in the agent's image, so the two change together.
package tailscaled

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Interface is the tunnel's device.
const Interface = "tailscale0"

// The states in which the daemon has a map of the network.
const (
	Starting = "Starting"
	Running  = "Running"
)

const (
	stopTimeout    = 10 * time.Second
	requestTimeout = 30 * time.Second
)

// Options say how to run the daemon.
type Options struct {
	Program  string
	StateDir string
	Socket   string
	Port     uint16
	// CAFile is trusted besides the certificates in /etc/ssl/certs. It may be empty.
	CAFile string
	// TLSOnly keeps the daemon from trying port 80 first.
	TLSOnly bool
}

// Daemon is a running tailscaled.
type Daemon struct {
	stop   context.CancelFunc
	exited chan struct{}
	api    *http.Client
}

// Start runs the daemon until Stop is called or ctx ends. Its API answers a moment later.
func Start(ctx context.Context, o Options) (*Daemon, error) {
	ctx, stop := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, o.Program, "--no-logs-no-support", "--tun="+Interface,
		fmt.Sprintf("--port=%d", o.Port), "--statedir="+o.StateDir, "--socket="+o.Socket)
	cmd.Env = append(os.Environ(), "TS_LOGS_DIR="+o.StateDir, "SSL_CERT_FILE="+o.CAFile, fmt.Sprintf("TS_FORCE_NOISE_443=%t", o.TLSOnly))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// Only on TERM does it take its routing rules away.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	if err := cmd.Start(); err != nil {
		stop()
		return nil, fmt.Errorf("starting tailscaled: %w", err)
	}
	d := &Daemon{stop: stop, exited: make(chan struct{}), api: &http.Client{
		Timeout: requestTimeout,
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", o.Socket)
		}},
	}}
	go func() {
		_ = cmd.Wait() // It has said why on the standard error that it shares with us.
		close(d.exited)
	}()
	return d, nil
}

// Stop returns once the daemon has ended.
func (d *Daemon) Stop() {
	d.stop()
	<-d.exited
}

// Exited reports whether the daemon has ended.
func (d *Daemon) Exited() bool {
	select {
	case <-d.exited:
		return true
	default:
		return false
	}
}

// Status is the daemon's view of itself.
type Status struct {
	BackendState string
	// Self.Online is true while it is connected to the server.
	Self struct{ Online bool }
}

// Status asks the daemon how it is.
func (d *Daemon) Status(ctx context.Context) (Status, error) {
	var status Status
	body, err := d.call(ctx, http.MethodGet, "status?peers=false", nil)
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status, err
}

// Registration is who a node is in the tailnet.
type Registration struct {
	ControlURL      string
	Hostname        string
	AdvertiseRoutes []netip.Prefix
}

// Login starts to register the node as a subnet router. It does not wait for the server.
func (d *Daemon) Login(ctx context.Context, r Registration, authKey string) error {
	// What is left out is off, DNS and netfilter above all. Tailscale's netfilter rules would mark forwarded packets
	// with bits that CNIs use, and drop traffic from 100.64.0.0/10, where some servers have their gateway.
	type prefs struct {
		Registration
		WantRunning, RouteAll, NoSNAT, NoStatefulFiltering bool
	}
	options, err := json.Marshal(struct {
		UpdatePrefs prefs
		AuthKey     string
	}{prefs{r, true, true, true, true}, authKey})
	if err != nil {
		return err
	}
	if _, err := d.call(ctx, http.MethodPost, "start", options); err != nil {
		return err
	}
	// Despite its name, this uses the key.
	_, err = d.call(ctx, http.MethodPost, "login-interactive", nil)
	return err
}

func (d *Daemon) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://local-tailscaled.sock/localapi/v0/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := d.api.Do(req)
	if err != nil {
		return nil, fmt.Errorf("calling tailscaled: %w", err)
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(resp.Body); err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("tailscaled refused %s: %s", path, bytes.TrimSpace(body))
	}
	return body, err
}
