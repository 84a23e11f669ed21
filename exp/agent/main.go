//go:build linux

// Command agent is all of werft-mesh that runs outside its manager.
//
//	agent node       connects a Node of a member cluster to the mesh
//	agent guard      keeps that Node's traffic for other members from leaving outside the tunnel
//	agent api-key    gives a Headscale its first API key, as a sidecar
//	agent tailscale  is Tailscale's own command, for looking into a node
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/firstkey"
	"github.com/werft-capi/werft/exp/internal/hostnet"
	"github.com/werft-capi/werft/exp/internal/netpol"
	"github.com/werft-capi/werft/exp/internal/node"
	"github.com/werft-capi/werft/internal/version"
)

const tailscaledProgram = "/tailscaled"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "agent:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	if len(args) > 0 {
		switch args[0] {
		case "node":
			return runNode(ctx, args[1:])
		case "guard":
			return runGuard(ctx, args[1:])
		case "api-key":
			return runSidecar(ctx, args[1:])
		case "tailscale":
			// The daemon holds the command too, and acts as it when called by its name.
			return syscall.Exec(tailscaledProgram, args, os.Environ())
		}
	}
	return errors.New("usage: agent node | guard | api-key | tailscale")
}

func runNode(ctx context.Context, args []string) error {
	agent := &node.Agent{
		Network:  &hostnet.Kernel{},
		Interval: time.Second,
		Tunnel: node.Tunnel{
			Program:      tailscaledProgram,
			StateDir:     agentconfig.StateDir,
			Socket:       filepath.Join(agentconfig.SocketDir, "tailscaled.sock"),
			Clock:        clock.RealClock{},
			LoginTimeout: 30 * time.Second,
			// Headscale keeps a node's routes for 10 s after it has disconnected.
			RouteDelay: 15 * time.Second,
		},
	}
	flags := pflag.NewFlagSet("agent node", pflag.ExitOnError)
	flags.StringVar(&agent.NodeName, "node-name", "", "The Node that this runs on.")
	flags.Uint16Var(&agent.Tunnel.Port, "port", 41641, "WireGuard's UDP port.")
	api, config, err := parseAndConnect(flags, args, "node-name")
	if err != nil {
		return err
	}
	agent.API = api.RESTClient()

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(agentconfig.HealthHost, strconv.Itoa(agentconfig.HealthPort)))
	if err != nil {
		return fmt.Errorf("serving the readiness probe: %w", err)
	}
	probe := &http.Server{Handler: agent, ReadHeaderTimeout: 5 * time.Second}
	defer probe.Close()
	go func() { _ = probe.Serve(listener) }() // If it fails, so does the probe, which is the report.

	// The Expirer ends with ctx, as the agent does, and then empties its filter.
	var expiring sync.WaitGroup
	expiring.Go(func() {
		expirer := &node.Expirer{Filter: &hostnet.Blocklist{Table: netpol.LeaseName}, Clock: clock.RealClock{}, Interval: 10 * time.Second}
		if err := expirer.Run(ctx, config); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot expire companions")
		}
	})
	err = agent.Run(ctx)
	expiring.Wait() // If deferred, it would keep a panic from ending the process.
	return err
}

func runGuard(ctx context.Context, args []string) error {
	guard := &node.Guard{Network: hostnet.Guard{UnitDir: agentconfig.UnitDir}, Interval: time.Second}
	flags := pflag.NewFlagSet("agent guard", pflag.ExitOnError)
	flags.StringVar(&guard.NodeName, "node-name", "", "The Node that this runs on.")
	api, _, err := parseAndConnect(flags, args, "node-name")
	if err != nil {
		return err
	}
	guard.API = api.RESTClient()
	guard.Run(ctx)
	return nil
}

func runSidecar(ctx context.Context, args []string) error {
	sidecar := &firstkey.Sidecar{Interval: 5 * time.Second, Clock: clock.RealClock{}}
	flags := pflag.NewFlagSet("agent api-key", pflag.ExitOnError)
	flags.StringVar(&sidecar.Socket, "socket", "", "Headscale's unix socket.")
	flags.StringVar(&sidecar.SecretName, "secret", "", "The Secret to fill when it is empty.")
	namespace := flags.String("namespace", "", "The Secret's namespace.")
	api, _, err := parseAndConnect(flags, args, "socket", "secret", "namespace")
	if err != nil {
		return err
	}
	sidecar.Secrets = api.Secrets(*namespace)
	sidecar.Run(ctx)
	return nil
}

func parseAndConnect(flags *pflag.FlagSet, args []string, required ...string) (*corev1client.CoreV1Client, *rest.Config, error) {
	_ = flags.Parse(args) // Exits on an error.
	for _, name := range required {
		if flags.Lookup(name).Value.String() == "" {
			return nil, nil, fmt.Errorf("--%s is not set", name)
		}
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("finding the cluster: %w", err)
	}
	config.UserAgent = "werft-mesh-agent/" + version.Get()
	api, err := corev1client.NewForConfig(config)
	return api, config, err
}
