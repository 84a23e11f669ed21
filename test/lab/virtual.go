package lab

import (
	"context"
	"fmt"
	"io"

	"github.com/werft-capi/werft/test/lab/internal/control"
	"github.com/werft-capi/werft/test/lab/internal/layout"
	"github.com/werft-capi/werft/test/lab/internal/vm"
)

const (
	// VirtualImage is a server image without a runtime or Kubernetes, whose servers are virtual machines. They
	// boot only after OfferVirtualMachines.
	VirtualImage = layout.VirtualImage

	// MirrorName is the one name that the lab's resolvers know.
	MirrorName = layout.MirrorName
	// MirrorURL has Kubernetes' programs, with the paths of dl.k8s.io, and mirrors every image registry.
	MirrorURL = "http://" + MirrorName
	// CNIPluginsURL has the reference CNI plugins, with the paths of their release page.
	CNIPluginsURL = MirrorURL + layout.CNIPluginsPath
)

// The resolvers that a virtual machine is told: by DHCP, and in the metadata's network-config.
var (
	ResolversIPv4 = layout.ResolversIPv4
	ResolversIPv6 = layout.ResolversIPv6
)

// OfferVirtualMachines builds VirtualImage, unless it is cached. The lab need not be running.
func OfferVirtualMachines(ctx context.Context, progress io.Writer) error {
	if (vm.Image{}).Built() {
		return nil
	}
	fmt.Fprintln(progress, "Building the virtual machines' image (first use only)")
	return runAsRoot(ctx, VMImageCommand)
}

// Console returns what a virtual machine has printed on its serial console, over all its boots.
func (l *Lab) Console(ctx context.Context, node string) ([]byte, error) {
	return control.Console.Do(ctx, node)
}
