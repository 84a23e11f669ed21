// Package sshhost plays the simulator's servers as real SSH servers, without root.
//
// A command runs in bash, in user, mount, PID and network namespaces of its own.
// It sees the real /usr, which it cannot write, and otherwise only its host's
// files. Disks are files, and stand-ins replace the tools that need hardware or a
// network. See docs/simulator.md.
package sshhost

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/werft-capi/werft/test/hetznersim"
)

// Fleet plays the Robot servers that are added to it, and any cloud server that
// is dialled.
type Fleet struct {
	t   testing.TB
	sim *hetznersim.Simulator
	dir string
	// work counts the goroutines that must end before the files are removed.
	work sync.WaitGroup

	// mu also keeps snapshots from being applied out of order.
	mu     sync.Mutex
	closed bool
	hosts  map[hetznersim.MachineRef]*Host
}

// NewFleet returns a fleet that ends with the test.
func NewFleet(t testing.TB, sim *hetznersim.Simulator) *Fleet {
	t.Helper()
	// When the test runs as root its guests are nobody, who cannot enter t.TempDir.
	dir, err := os.MkdirTemp("", "sshhost") //nolint:usetesting // See above.
	must(t, err)
	f := &Fleet{t: t, sim: sim, dir: dir, hosts: map[hetznersim.MachineRef]*Host{}}
	// Not t.Context: hosts must outlive the cleanups that are registered later.
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(func() {
		stop()
		f.close()
	})
	must(t, checkSandbox())
	must(t, f.writeTools())
	f.work.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-sim.Changed(f.converge()):
			case <-ctx.Done():
			}
		}
	})
	return f
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("sshhost: %v", err)
	}
}

// report fails the test from any goroutine.
func (f *Fleet) report(err error) {
	if err != nil {
		f.t.Errorf("sshhost: %v", err)
	}
}

// local is every guest's /usr/local.
func (f *Fleet) local() string { return filepath.Join(f.dir, "local") }

func (f *Fleet) writeTools() error {
	files, err := readTree(Guest, "local")
	if err != nil {
		return err
	}
	files["local/lib/image.tar"], files["local/bin/"] = string(imageTar()), ""
	return errors.Join(files.write(f.dir), handOver(f.dir))
}

func (f *Fleet) close() {
	f.mu.Lock()
	f.closed = true
	for _, h := range f.hosts {
		h.close()
	}
	f.mu.Unlock()
	f.work.Wait()
	f.report(os.RemoveAll(f.dir))
}

// Add adds a Robot server to the simulator and plays it. Unless one of its disks
// has a system, it answers only once it has booted into rescue.
func (f *Fleet) Add(wish hetznersim.RobotServer, hardware Hardware) *Host {
	f.t.Helper()
	server, err := f.sim.AddRobotServer(wish)
	must(f.t, err)
	defer f.converge()
	f.mu.Lock()
	defer f.mu.Unlock()
	h, err := f.newHost(server.Ref(), server.IPv4, server.IPv6, hardware)
	must(f.t, err)
	return h
}

// CloudHost returns the host that plays a cloud server. It has one disk, sda.
func (f *Fleet) CloudHost(serverID int64) *Host {
	f.t.Helper()
	h, err := f.find(func(ref hetznersim.MachineRef, _ netip.Addr) bool { return ref == hetznersim.MachineRef{ID: serverID} })
	must(f.t, err)
	return h
}

var errNoHost = errors.New("no simulated server is there")

// find returns a host that is up to date with the simulator.
func (f *Fleet) find(match func(hetznersim.MachineRef, netip.Addr) bool) (*Host, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, net.ErrClosed
	}
	state := f.sim.State()
	defer f.apply(state)
	for _, s := range state.RobotServers {
		if h := f.hosts[s.Ref()]; h != nil && match(s.Ref(), s.IPv4) {
			return h, nil
		}
	}
	for _, p := range state.Projects {
		for _, s := range p.Servers {
			if !match(s.Ref(), s.IPv4) {
				continue
			}
			if h := f.hosts[s.Ref()]; h != nil {
				return h, nil
			}
			return f.newHost(s.Ref(), s.IPv4, s.IPv6, cloudHardware(s))
		}
	}
	return nil, errNoHost
}

// converge brings every host up to date, and returns the revision it has seen.
func (f *Fleet) converge() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := f.sim.State()
	if !f.closed {
		f.apply(state)
	}
	return state.Revision
}

func (f *Fleet) apply(state hetznersim.State) {
	// A server that is gone has no entry, and so no power.
	power := map[hetznersim.MachineRef]hetznersim.Power{}
	for _, s := range state.RobotServers {
		power[s.Ref()] = s.Power
	}
	for _, p := range state.Projects {
		for _, s := range p.Servers {
			power[s.Ref()] = s.Power
		}
	}
	for ref, h := range f.hosts {
		f.report(h.follow(power[ref]))
	}
}

// Dial reaches a host by its public IPv4 address and the port that its sshd would
// have. It stands in for net.Dialer.DialContext, and never dials anything else.
func (f *Fleet) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	fail := func(err error) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: net.TCPAddrFromAddrPort(target), Err: err}
	}
	h, err := f.find(func(_ hetznersim.MachineRef, ip netip.Addr) bool { return ip == target.Addr() })
	switch {
	case errors.Is(err, errNoHost):
		return fail(syscall.EHOSTUNREACH)
	case err != nil:
		return fail(err)
	case !h.listensOn(target.Port()):
		return fail(syscall.ECONNREFUSED)
	}
	return new(net.Dialer).DialContext(ctx, network, h.Addr())
}

// Download is what a URL gives to a host's curl.
type Download struct {
	Body []byte
	// Header is a line that the request must carry, such as "Authorization: Bearer x".
	Header string
	// Untrusted makes the server's certificate fail verification.
	Untrusted bool
}

// Serve offers a download to all hosts. Any other URL is a 404.
func (f *Fleet) Serve(url string, d Download) {
	f.t.Helper()
	dir := fmt.Sprintf("web/%x/", sha256.Sum256([]byte(url)))
	files := tree{dir + "body": string(d.Body)}
	if d.Header != "" {
		files[dir+"header"] = d.Header
	}
	if d.Untrusted {
		files[dir+"untrusted"] = ""
	}
	must(f.t, errors.Join(os.RemoveAll(filepath.Join(f.local(), dir)), files.write(f.local())))
}
