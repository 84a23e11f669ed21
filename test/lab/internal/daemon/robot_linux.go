package daemon

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
	"github.com/werft-capi/werft/test/lab/internal/fabric"
	"github.com/werft-capi/werft/test/lab/internal/layout"
	"github.com/werft-capi/werft/test/lab/internal/node"
	"github.com/werft-capi/werft/test/lab/internal/rootfs"
)

// hostPlan plays a Robot server. It comes with blank disks, and boots the rescue system or whatever
// was installed on them.
func (c *cloud) hostPlan(host hetznersim.RobotServer) plan {
	p := c.powerPlan(host.Ref(), host.Power)
	p.name = layout.HostNode(host.Number)
	p.wiring.Public = fabric.Public{IPv4: host.IPv4, IPv6: netip.PrefixFrom(host.IPv6.Addr().Next().Next(), host.IPv6.Bits())}
	p.prepare = func(_ context.Context, dir string) (node.Spec, error) {
		hardware := sshhost.NewMachine(filepath.Join(dir, "hardware"), host.Number, sshhost.Hardware{})
		if _, err := os.Stat(hardware.Dir); errors.Is(err, os.ErrNotExist) {
			if err := errors.Join(os.MkdirAll(hardware.Dir, 0o755), hardware.Create()); err != nil {
				return node.Spec{}, errors.Join(err, os.RemoveAll(dir))
			}
		}
		if host.Rescue {
			return c.prepareRescue(host, hardware, filepath.Join(dir, "rescue"))
		}
		root := hardware.BootDisk()
		if root == "" {
			return node.Spec{}, errNoSystem
		}
		return node.Spec{Disk: node.Disk{Dir: dir, Root: root}}, nil
	}
	return p
}

// prepareRescue starts from nothing each time, as the real rescue system lives in memory.
func (c *cloud) prepareRescue(host hetznersim.RobotServer, hardware sshhost.Machine, dir string) (node.Spec, error) {
	disk := node.Layered(dir, c.bare.layers...)
	images, err := c.hostImages()
	if err := errors.Join(err, os.RemoveAll(dir), hardware.PlugIn()); err != nil {
		return node.Spec{}, err
	}
	hostKey, err := rootfs.WriteRescue(disk.Root, hardware.Hardware.Disks, host.RescueKeys)
	if err != nil {
		return node.Spec{}, err
	}
	binds := []node.Bind{{Source: hardware.Dir, Target: rootfs.MachineDir}, {Source: images, Target: filepath.Dir(layout.HostImage)}}
	return node.Spec{Disk: disk, Binds: binds}, c.sim.SetRescueHostKeys(host.Number, host.Boots, []string{hostKey})
}

func packHostImage(ctx context.Context, image systemImage) (dir string, err error) {
	dir = filepath.Join(layout.Run(), "host-images")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	return dir, rootfs.Pack(ctx, filepath.Join(dir, filepath.Base(layout.HostImage)), image.layers)
}
