// Package podcidr tells how a cluster's pod ranges are divided among its Nodes, and who gives each Node its part.
package podcidr

import (
	"cmp"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
)

// MaxNodeBits is Kubernetes' limit on the difference between a pod range's prefix length and that of its parts.
const MaxNodeBits = 16

// Range is a pod range that is divided among Nodes. The zero value sets no limit.
type Range struct {
	Prefix netip.Prefix
	// MaskSize is that of each Node's part.
	MaskSize int
}

// Limited reports whether the number of Nodes is known to be limited. The other methods need that.
func (r Range) Limited() bool {
	return r.Prefix.IsValid() && r.MaskSize >= r.Prefix.Bits() && r.MaskSize <= r.Prefix.Addr().BitLen()
}

// Nodes returns how many Nodes get a pod CIDR.
func (r Range) Nodes() int { return 1 << min(r.MaskSize-r.Prefix.Bits(), MaxNodeBits) }

// Part returns the pod CIDR with an index below Nodes.
func (r Range) Part(index int) netip.Prefix {
	first := r.Prefix.Addr().AsSlice()
	sum := new(big.Int).Lsh(big.NewInt(int64(index)), uint(r.Prefix.Addr().BitLen()-r.MaskSize))
	addr, _ := netip.AddrFromSlice(sum.Add(sum, new(big.Int).SetBytes(first)).FillBytes(first))
	return netip.PrefixFrom(addr, r.MaskSize)
}

// HasPart reports whether cidr is one of the range's parts.
func (r Range) HasPart(cidr netip.Prefix) bool {
	return cidr.Bits() == r.MaskSize && networkspec.Inside(cidr, r.Prefix)
}

// LastFree returns the last part that overlaps none of taken. It is not valid if there is none.
// kube-controller-manager begins with the first, so the two keep apart while a rollout changes who allocates.
func (r Range) LastFree(taken []netip.Prefix) netip.Prefix {
	parts, wider := sets.New[netip.Prefix](), []netip.Prefix(nil)
	for _, cidr := range taken {
		if cidr.Bits() >= r.MaskSize {
			parts.Insert(netip.PrefixFrom(cidr.Addr(), r.MaskSize).Masked())
		} else {
			wider = append(wider, cidr)
		}
	}
	for i := r.Nodes() - 1; i >= 0; i-- {
		if part := r.Part(i); !parts.Has(part) && !slices.ContainsFunc(wider, part.Overlaps) {
			return part
		}
	}
	return netip.Prefix{}
}

// Used reports whether pods certainly use their Node's pod CIDR. Without podRoutes or werft-node's pod network, a CNI
// may manage addresses itself, and a Node then works without one.
func Used(hetzner *infrav1.HetznerCluster) bool {
	return hetzner.Spec.HCloudNetwork.PodRoutes || hetzner.Spec.AgentRunsPodNetwork()
}

// Ranges returns a Cluster's pod ranges as its control plane divides them. It leaves out any that cannot be divided,
// and returns none for a control plane that is nil.
func Ranges(cluster *clusterv1.Cluster, controlPlane *controlplanev1.KubeadmControlPlane) (ranges []Range) {
	if controlPlane == nil {
		return nil
	}
	for _, text := range cluster.Spec.ClusterNetwork.Pods.CIDRBlocks {
		prefix := networkspec.Range(strings.TrimSpace(text))
		name, mask := MaskFlag(prefix)
		size, err := strconv.Atoi(cmp.Or(Flag(controlPlane, name), Flag(controlPlane, "node-cidr-mask-size"), mask))
		if r := (Range{Prefix: prefix, MaskSize: size}); err == nil && r.Limited() {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// AllocatedByKubernetes reports whether a control plane, which may be nil, is known to give each Node its pod CIDRs.
func AllocatedByKubernetes(controlPlane *controlplanev1.KubeadmControlPlane) bool {
	allocates, err := strconv.ParseBool(cmp.Or(Flag(controlPlane, "allocate-node-cidrs"), "true"))
	return controlPlane != nil && err == nil && allocates
}

// AllocatedByProvider reports whether a control plane, which may be nil, leaves the pod CIDRs to werft-hetzner.
func AllocatedByProvider(hetzner *infrav1.HetznerCluster, controlPlane *controlplanev1.KubeadmControlPlane) bool {
	return Used(hetzner) && controlPlane != nil && !AllocatedByKubernetes(controlPlane)
}

// Flag returns the last value of a flag of kube-controller-manager, or nothing. controlPlane may be nil.
func Flag(controlPlane *controlplanev1.KubeadmControlPlane, name string) string {
	if controlPlane == nil {
		return ""
	}
	return LastValue(controlPlane.Spec.KubeadmConfigSpec.ClusterConfiguration.ControllerManager.ExtraArgs, name)
}

// LastValue returns the value that a component takes for a flag, or nothing.
func LastValue(args []bootstrapv1.Arg, name string) string {
	for _, arg := range slices.Backward(args) {
		if arg.Name == name {
			return ptr.Deref(arg.Value, "")
		}
	}
	return ""
}

// MaskFlag returns the controller manager's flag for the size of each Node's part of a pod range, and its default.
func MaskFlag(pods netip.Prefix) (name, byDefault string) {
	if pods.Addr().Is6() {
		return "node-cidr-mask-size-ipv6", "64"
	}
	return "node-cidr-mask-size-ipv4", "24"
}
