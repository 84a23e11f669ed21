// Package headscaletest runs the real Headscale for tests. It listens on loopback only and calls nobody.
package headscaletest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/werft-capi/werft/hack/toolchain"
)

// patience bounds a start on a machine that is busy compiling.
const patience = 3 * time.Minute

// tied ends the server when descriptor 3 closes, which the kernel sees to however the test ends.
const tied = `(read -r _ <&3; kill -KILL $$) >/dev/null 2>&1 & exec "$@"`

// Server is a running Headscale.
type Server struct {
	// Address is its host and port.
	Address string

	lifeline *os.File
	exited   chan struct{}
}

// NewAddress returns an address for a server. Each gets a loopback host of its own, so that no port can be taken
// between choosing and listening.
func NewAddress() string {
	return fmt.Sprintf("127.%d.%d.%d:18080", 64+rand.IntN(64), rand.IntN(256), 1+rand.IntN(254))
}

// Start runs Headscale on address with the arguments given, and returns once it listens.
// The settings in env, such as HEADSCALE_POLICY_MODE=file, win over its configuration file.
func Start(ctx context.Context, address string, args []string, env ...string) (*Server, error) {
	program, err := toolchain.Path(ctx, toolchain.Headscale)
	if err != nil {
		return nil, err
	}
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()

	var output bytes.Buffer
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", append([]string{"-c", tied, "sh", program}, args...)...)
	cmd.Env = append([]string{
		"HEADSCALE_LISTEN_ADDR=" + address,
		"HEADSCALE_GRPC_LISTEN_ADDR=" + net.JoinHostPort(host, "0"),
		"HEADSCALE_METRICS_LISTEN_ADDR=" + net.JoinHostPort(host, "0"),
		"HEADSCALE_DERP_SERVER_STUN_LISTEN_ADDR=" + net.JoinHostPort(host, "13478"),
		"HEADSCALE_DISABLE_CHECK_UPDATES=true",
		"HEADSCALE_LOG_LEVEL=error",
	}, env...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &output, &output, []*os.File{reader}
	// The watcher keeps the group, and so the server's process ID, from being reused.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	s := &Server{Address: address, lifeline: writer, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // It ends by being killed.
		close(s.exited)
	}()
	if err := s.awaitListening(ctx); err != nil {
		s.Kill()
		return nil, fmt.Errorf("starting Headscale: %w\n%s", err, &output)
	}
	return s, nil
}

func (s *Server) awaitListening(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address); err == nil {
			return conn.Close()
		}
		select {
		case <-s.exited:
			return errors.New("it ended")
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Kill ends the server as a crash would. It may be called again.
func (s *Server) Kill() {
	_ = s.lifeline.Close()
	<-s.exited
}

// Standalone writes the configuration of a server that keeps its files in dir, as a user might run it.
// It returns the arguments for Start, and the path of the server's socket.
func Standalone(dir string) (args []string, socket string, err error) {
	config := filepath.Join(dir, "config.yaml")
	return []string{"serve", "--config", config}, filepath.Join(dir, "socket"), os.WriteFile(config, fmt.Appendf(nil, `
server_url: https://headscale.invalid
unix_socket: %[1]s/socket
noise: {private_key_path: %[1]s/noise.key}
prefixes: {v4: 100.64.0.0/10}
database: {type: sqlite, sqlite: {path: %[1]s/db.sqlite}}
policy: {mode: database}
dns: {magic_dns: false, override_local_dns: false}
derp:
  urls: []
  auto_update_enabled: false
  server: {enabled: true, region_id: 999, region_code: test, private_key_path: %[1]s/derp.key}
`, dir), 0o600)
}
