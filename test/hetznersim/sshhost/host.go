package sshhost

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/werft-capi/werft/test/hetznersim"
)

// Host is one simulated machine. Its exported fields do not change.
type Host struct {
	Ref  hetznersim.MachineRef
	IPv4 netip.Addr
	// Disks have their defaults filled in, and their first boot's names.
	Disks []Disk

	fleet    *Fleet
	machine  Machine
	listener net.Listener

	mu sync.Mutex
	// boot is nil while the host is off.
	boot        *boot
	names       []string
	connections map[net.Conn]bool
	unplugged   bool
	ignoresSoft bool
	hook        func(command string) Drop
	commands    []string
}

func (f *Fleet) newHost(ref hetznersim.MachineRef, ipv4 netip.Addr, ipv6 netip.Prefix, hw Hardware) (*Host, error) {
	if !ipv4.IsLoopback() {
		return nil, fmt.Errorf("server %d needs an IPv4 address in 127.0.0.0/8, and has %s", ref.ID, ipv4)
	}
	dir, err := os.MkdirTemp(f.dir, "host")
	if err != nil {
		return nil, err
	}
	machine := NewMachine(dir, ref.ID, hw)
	if err := machine.create(ipv4, ipv6); err != nil {
		return nil, err
	}
	h := &Host{
		Ref: ref, IPv4: ipv4, Disks: machine.Hardware.Disks,
		fleet: f, machine: machine, names: machine.diskNames(), connections: map[net.Conn]bool{},
	}
	if h.listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", netip.AddrPortFrom(ipv4, 0).String()); err != nil {
		return nil, err
	}
	f.hosts[ref] = h
	f.work.Go(h.accept)
	return h, nil
}

// Addr is where the host really listens, for a client that cannot use Fleet.Dial.
func (h *Host) Addr() string { return h.listener.Addr().String() }

func (h *Host) close() {
	_ = h.listener.Close()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.powerOff()
}

// follow makes the host do what the simulator says.
func (h *Host) follow(power hetznersim.Power) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.boot != nil && (!power.On || power.Boots != h.boot.power.Boots) {
		h.powerOff()
	}
	if !power.On {
		return nil
	}
	if h.boot == nil {
		h.boot, err = h.startBoot(power)
	}
	if h.ignoresSoft && !power.Hung {
		power.Hung = h.fleet.sim.SetHung(h.Ref, true) == nil
	}
	h.boot.power = power
	return err
}

func (h *Host) powerOff() {
	h.dropConnections()
	if h.boot != nil && h.boot.sandbox != nil {
		h.boot.sandbox.stop()
	}
	h.boot = nil
}

func (h *Host) dropConnections() {
	for conn := range h.connections {
		_ = conn.Close()
	}
	clear(h.connections)
}

func (h *Host) isUp() bool { return h.boot != nil && h.boot.root != "" && !h.unplugged }

func (h *Host) listensOn(port uint16) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.isUp() && len(h.boot.hostKeys) > 0 && h.boot.port == port
}

// locked runs f on a host that is up to date with the simulator.
func (h *Host) locked(f func()) {
	h.fleet.converge()
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

// DropConnections cuts the open connections. Commands that are running go on.
func (h *Host) DropConnections() { h.locked(h.dropConnections) }

// Unplug makes the host refuse connections, across boots, until plugIn is called.
func (h *Host) Unplug() (plugIn func()) {
	h.locked(func() {
		h.unplugged = true
		h.dropConnections()
	})
	return func() { h.locked(func() { h.unplugged = false }) }
}

// Hang makes this boot accept connections without ever answering, and ignore
// software resets. A hardware reset ends it.
func (h *Host) Hang() {
	h.locked(func() {
		if h.boot != nil {
			h.boot.silent = true
			h.dropConnections()
		}
		h.fleet.report(h.fleet.sim.SetHung(h.Ref, true))
	})
}

// IgnoreSoftwareResets makes this boot and all later ones ignore Ctrl-Alt-Del
// and ACPI. After a reboot command, such a host does not come back by itself.
func (h *Host) IgnoreSoftwareResets() {
	h.locked(func() { h.ignoresSoft = true })
	h.fleet.converge()
}

// SwapDiskNames reverses the disks' device names from the next boot on.
func (h *Host) SwapDiskNames() {
	h.locked(func() {
		h.names = slices.Clone(h.names)
		slices.Reverse(h.names)
	})
}

// Drop says whether a command's connection is cut.
type Drop int

// The values of Drop.
const (
	Keep Drop = iota
	// DropBefore cuts it without running the command.
	DropBefore
	// DropAfter runs the command to its end, and cuts it in place of any reply.
	DropAfter
)

// SetCommandHook has each command passed to hook first. No lock is held, so it
// may block and may call the host.
func (h *Host) SetCommandHook(hook func(command string) Drop) { h.locked(func() { h.hook = hook }) }

// ExtractImage is a name for Break and Hold: the step of installimage that comes
// after the disks have been wiped.
const ExtractImage = "extract-image"

// Break makes a stand-in tool, such as "wipefs", fail until repair is called.
func (h *Host) Break(tool string) (repair func()) { return h.mark("broken", tool) }

// Hold makes a stand-in tool wait at its start until release is called.
func (h *Host) Hold(tool string) (release func()) { return h.mark("held", tool) }

func (h *Host) mark(folder, tool string) func() {
	if _, err := guest.ReadFile("guest/sbin/" + tool); err != nil && tool != ExtractImage && tool != "installimage" {
		h.fleet.report(fmt.Errorf("%q is not a stand-in tool", tool))
		return func() {}
	}
	h.fleet.report(tree{folder + "/" + tool: ""}.write(h.machine.Dir))
	return func() { h.fleet.report(os.RemoveAll(filepath.Join(h.machine.Dir, folder, tool))) }
}

// SetCloudInitStatus sets what `cloud-init status` says once it has had a seed:
// "running", "error", or "done", which is the default.
func (h *Host) SetCloudInitStatus(status string) {
	h.fleet.report(errors.Join(
		tree{"cloud-init-status.new": status}.write(h.machine.Dir),
		os.Rename(filepath.Join(h.machine.Dir, "cloud-init-status.new"), filepath.Join(h.machine.Dir, "cloud-init-status")),
	))
}
