// Package balancer is a TCP load balancer that behaves as Hetzner documents its own.
package balancer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/werft-capi/werft/test/lab/internal/relay"
)

const connectTimeout = 5 * time.Second

// Network is the stack on which a balancer listens and from which it dials.
type Network interface {
	Listen(ctx context.Context, address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// Config is what a balancer serves.
type Config struct {
	Services []Service
	Targets  []netip.Addr
	// LeastConnections picks the least busy target. Otherwise targets take turns.
	LeastConnections bool
}

// Service forwards one port.
type Service struct {
	ListenPort      uint16
	DestinationPort uint16
	ProxyProtocol   bool
	Check           Check
}

// Report learns a target's health for a service, after each check.
type Report func(target netip.Addr, listenPort uint16, healthy bool)

// Balancer forwards connections to healthy targets.
type Balancer struct {
	network Network
	report  Report

	mu               sync.Mutex
	leastConnections bool
	frontends        map[uint16]*frontend
}

// frontend is a running service. The balancer's lock guards it and its backends.
type frontend struct {
	service  Service
	listener net.Listener
	backends []*backend
	turn     int
}

type backend struct {
	address     netip.Addr
	health      health
	connections int
	// removed ends the backend's checks and connections.
	removed context.Context
	remove  context.CancelFunc
}

// New returns a balancer that serves nothing yet.
func New(network Network, report Report) *Balancer {
	return &Balancer{network: network, report: report, frontends: map[uint16]*frontend{}}
}

// Apply changes the configuration without disturbing the services and targets that stay. An empty
// one stops the balancer, as does the end of ctx.
func (b *Balancer) Apply(ctx context.Context, config Config) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.leastConnections = config.LeastConnections
	var errs []error
	for port, f := range b.frontends {
		if !slices.ContainsFunc(config.Services, func(s Service) bool { return s.ListenPort == port }) {
			b.setTargets(ctx, f, nil)
			errs = append(errs, f.listener.Close())
			delete(b.frontends, port)
		}
	}
	for _, service := range config.Services {
		f := b.frontends[service.ListenPort]
		if f == nil {
			listener, err := b.network.Listen(ctx, fmt.Sprintf(":%d", service.ListenPort))
			if err != nil {
				errs = append(errs, err)
				continue
			}
			f = &frontend{listener: listener}
			b.frontends[service.ListenPort] = f
			go relay.Serve(ctx, listener, func(client net.Conn) { b.forward(f, client) })
		}
		f.service = service
		b.setTargets(ctx, f, config.Targets)
	}
	return errors.Join(errs...)
}

func (b *Balancer) setTargets(ctx context.Context, f *frontend, targets []netip.Addr) {
	f.backends = slices.DeleteFunc(f.backends, func(be *backend) bool {
		gone := !slices.Contains(targets, be.address)
		if gone {
			be.remove()
		}
		return gone
	})
	for _, target := range targets {
		if slices.ContainsFunc(f.backends, func(be *backend) bool { return be.address == target }) {
			continue
		}
		be := &backend{address: target}
		be.removed, be.remove = context.WithCancel(ctx)
		f.backends = append(f.backends, be)
		go b.watch(f, be)
	}
}

// watch checks a backend's health until it is removed.
func (b *Balancer) watch(f *frontend, be *backend) {
	for {
		b.mu.Lock()
		service := f.service
		b.mu.Unlock()
		next := time.After(service.Check.Interval)
		passed := probe(be.removed, b.network, be.address, service) == nil

		b.mu.Lock()
		changed := be.health.observe(passed, service.Check.Retries)
		healthy := be.health.healthy
		b.mu.Unlock()
		if be.removed.Err() != nil {
			return
		}
		if changed {
			slog.Info("A target's health changed", "target", be.address, "port", service.ListenPort, "healthy", healthy)
		}
		b.report(be.address, service.ListenPort, healthy)
		select {
		case <-be.removed.Done():
			return
		case <-next:
		}
	}
}

func (b *Balancer) forward(f *frontend, client net.Conn) {
	be, service := b.pick(f)
	if be == nil {
		return
	}
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		be.connections--
	}()
	ctx, cancel := context.WithTimeout(be.removed, connectTimeout)
	defer cancel()
	server, err := b.network.Dial(ctx, netip.AddrPortFrom(be.address, service.DestinationPort).String())
	if err != nil {
		return
	}
	if service.ProxyProtocol {
		// A failed write shows again in the copy that follows.
		_, _ = server.Write(proxyHeader(client.RemoteAddr(), client.LocalAddr()))
	}
	relay.Join(be.removed, client, server)
}

func (b *Balancer) pick(f *frontend) (*backend, Service) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var chosen *backend
	start := f.turn
	for offset := range f.backends {
		i := (start + offset) % len(f.backends)
		be := f.backends[i]
		if be.health.healthy && (chosen == nil || b.leastConnections && be.connections < chosen.connections) {
			chosen, f.turn = be, i+1
		}
	}
	if chosen != nil {
		chosen.connections++
	}
	return chosen, f.service
}
