//go:build linux

// Package netspace runs code in network namespaces. A namespace is held by a descriptor and never
// by a mount, so it cannot outlive the processes of the lab.
package netspace

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Space is a network namespace.
type Space struct {
	file *os.File
}

// FromFile takes over an open /proc/<pid>/ns/net.
func FromFile(file *os.File) *Space { return &Space{file: file} }

// Current opens the calling thread's namespace.
func Current() (*Space, error) {
	file, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	return FromFile(file), nil
}

// New makes an empty namespace.
func New() (*Space, error) {
	var space *Space
	err := onOwnThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("creating a network namespace: %w", err)
		}
		space, err = Current()
		return err
	})
	return space, err
}

// Close lets go of the namespace.
func (s *Space) Close() error { return s.file.Close() }

// Fd is the namespace's descriptor.
func (s *Space) Fd() int { return int(s.file.Fd()) }

// Equal tells whether both are the same namespace.
func (s *Space) Equal(other *Space) bool {
	return netns.NsHandle(s.Fd()).Equal(netns.NsHandle(other.Fd()))
}

// Do runs fn in the namespace. Sockets and processes that fn itself creates stay there.
func (s *Space) Do(fn func() error) error {
	return onOwnThread(func() error {
		if err := unix.Setns(s.Fd(), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("entering a network namespace: %w", err)
		}
		return fn()
	})
}

// onOwnThread never unlocks the thread, so that Go ends it instead of reusing it elsewhere.
func onOwnThread(fn func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		result <- fn()
	}()
	return <-result
}

// Netlink opens a routing socket in the namespace.
func (s *Space) Netlink() (handle *netlink.Handle, err error) {
	err = s.Do(func() error {
		handle, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		return err
	})
	return handle, err
}

// Sysctl sets values below /proc/sys/net, all of which belong to the namespace.
func (s *Space) Sysctl(values map[string]string) error {
	return s.Do(func() error {
		for key, value := range values {
			if err := os.WriteFile("/proc/sys/net/"+key, []byte(value), 0); err != nil {
				return err
			}
		}
		return nil
	})
}

// Listen listens on a TCP address in the namespace.
func (s *Space) Listen(ctx context.Context, address string) (listener net.Listener, err error) {
	err = s.Do(func() error {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address)
		return err
	})
	return listener, err
}

// Dial connects from the namespace. The address must be a literal one: for a name Go would open
// the socket on another thread.
func (s *Space) Dial(ctx context.Context, address string) (conn net.Conn, err error) {
	err = s.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
		return err
	})
	return conn, err
}
