package fabric

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/werft-capi/werft/test/lab/internal/control"
)

const captureBuffer = 32 << 20

// Capture records the packets for some ranges that hosts send on their public and private interfaces.
type Capture struct {
	Ranges []netip.Prefix

	mu      sync.Mutex
	packets []control.Packet
	err     error
}

// Take returns each kind of packet that was sent since the last call. It fails if any may have been missed.
func (c *Capture) Take() ([]control.Packet, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	packets := c.packets
	c.packets = nil
	return packets, c.err
}

// Tap adds those of the host's interfaces to a capture that are in none yet. Each stays in it until it is unplugged.
func (h *Host) Tap(c *Capture) error {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	links := map[int]string{h.uplink.host: interfaceName(publicBus)}
	for _, link := range h.private {
		links[link.host] = interfaceName(link.bus)
	}
	for index, name := range links {
		if index == 0 || slices.Contains(h.tapped, index) {
			continue
		}
		socket, err := h.packetSocket(index, unix.ETH_P_ALL)
		if err != nil {
			return fmt.Errorf("capturing on %s: %w", name, err)
		}
		h.tapped = append(h.tapped, index)
		go func() {
			err := errors.Join(c.read(socket, name), socket.Close())
			c.mu.Lock()
			defer c.mu.Unlock()
			c.err = errors.Join(c.err, err)
		}()
	}
	return nil
}

func (h *Host) packetSocket(index int, protocol uint16) (*os.File, error) {
	var fd int
	if err := h.stack.space.Do(func() (err error) {
		fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		return err
	}); err != nil {
		return nil, err
	}
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, captureBuffer),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: networkOrder(protocol), Ifindex: index}),
	); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "packet socket"), nil
}

func networkOrder(value uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, value))
}

// read returns once the interface is gone and all its packets are recorded.
func (c *Capture) read(socket *os.File, name string) (failure error) {
	conn, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	header, unplugged := make([]byte, 40), false
	err = conn.Read(func(fd uintptr) (done bool) {
		for {
			switch _, from, err := unix.Recvfrom(int(fd), header, 0); {
			case err == nil:
				if link, ok := from.(*unix.SockaddrLinklayer); ok && link.Pkttype == unix.PACKET_OUTGOING {
					c.record(name, networkOrder(link.Protocol), header)
				}
			case errors.Is(err, unix.ENETDOWN):
				unplugged = true
			case errors.Is(err, unix.EAGAIN):
				failure = checkComplete(int(fd), name)
				return unplugged || failure != nil
			case !errors.Is(err, unix.EINTR):
				failure = err
				return true
			}
		}
	})
	return errors.Join(err, failure)
}

func checkComplete(fd int, name string) error {
	stats, err := unix.GetsockoptTpacketStats(fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	if err == nil && stats.Drops > 0 {
		return fmt.Errorf("the capture on %s missed %d packets", name, stats.Drops)
	}
	return err
}

func (c *Capture) record(name string, protocol uint16, header []byte) {
	packet := control.Packet{Interface: name}
	switch protocol {
	case unix.ETH_P_IP:
		packet.Source, packet.Destination = netip.AddrFrom4([4]byte(header[12:])), netip.AddrFrom4([4]byte(header[16:]))
	case unix.ETH_P_IPV6:
		packet.Source, packet.Destination = netip.AddrFrom16([16]byte(header[8:])), netip.AddrFrom16([16]byte(header[24:]))
	}
	if !slices.ContainsFunc(c.Ranges, func(r netip.Prefix) bool { return r.Contains(packet.Destination) }) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.packets, packet) {
		c.packets = append(c.packets, packet)
	}
}
