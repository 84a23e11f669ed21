package preflight

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/infrastructure/internal/podcidr"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	podsField     = "the Cluster's spec.clusterNetwork.pods.cidrBlocks"
	servicesField = "the Cluster's spec.clusterNetwork.services.cidrBlocks"
)

// kubeadm's default and limits, from k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/validation.
const (
	defaultServiceRange = "10.96.0.0/12"
	minHostBits         = 4
	maxServiceHostBits  = 20
)

func parseRanges(texts ...string) (ranges []netip.Prefix) {
	for _, text := range texts {
		if parsed := networkspec.Range(strings.TrimSpace(text)); parsed.IsValid() {
			ranges = append(ranges, parsed)
		}
	}
	return ranges
}

func hostBits(r netip.Prefix) int { return r.Addr().BitLen() - r.Bits() }

// serviceRanges returns the ranges that Services will get their addresses from, and where to change them.
func (p *Plan) serviceRanges() (ranges []netip.Prefix, where string) {
	if p.controlPlane != nil {
		if text := podcidr.LastValue(p.controlPlane.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs, "service-cluster-ip-range"); text != "" {
			return parseRanges(strings.Split(text, ",")...), "the API server's service-cluster-ip-range"
		}
	}
	given := p.Cluster.Spec.ClusterNetwork.Services.CIDRBlocks
	if len(given) == 0 && p.Cluster.Spec.ControlPlaneRef.Kind == lookup.KubeadmControlPlaneKind {
		return parseRanges(defaultServiceRange), servicesField + ", without which kubeadm takes this one"
	}
	return parseRanges(given...), servicesField
}

// subnet returns the servers' subnet. It is not valid if the cluster has no network.
func (p *Plan) subnet() netip.Prefix {
	if !p.Hetzner.Spec.HCloudNetwork.Enabled {
		return netip.Prefix{}
	}
	return networkspec.Range(p.Hetzner.Spec.HCloudNetwork.SubnetCIDRBlock)
}

// checkServiceRanges lets a route of the network overlap. Nodes translate Service addresses before they route, and
// such a route is how other servers reach Services.
func (p *Plan) checkServiceRanges() error {
	ranges, where := p.serviceRanges()
	for _, services := range ranges {
		for _, other := range []struct {
			what   string
			ranges []netip.Prefix
		}{
			{"the subnet", []netip.Prefix{p.subnet()}},
			{"the pod range", parseRanges(p.Cluster.Spec.ClusterNetwork.Pods.CIDRBlocks...)},
		} {
			if i := slices.IndexFunc(other.ranges, services.Overlaps); i >= 0 {
				return reconcile.Waitf(infrav1.ServiceCIDRInvalidReason, "the Service range %s overlaps %s %s: set a range that nothing else uses in %s",
					services, other.what, other.ranges[i], where)
			}
		}
	}
	for _, services := range parseRanges(p.Cluster.Spec.ClusterNetwork.Services.CIDRBlocks...) {
		if bits := services.Addr().BitLen(); p.controlPlane != nil && (hostBits(services) < minHostBits || hostBits(services) > maxServiceHostBits) {
			return reconcile.Waitf(infrav1.ServiceCIDRInvalidReason, "kubeadm refuses the size of the Service range %s: set one from /%d to /%d in %s",
				services, bits-maxServiceHostBits, bits-minHostBits, servicesField)
		}
	}
	return nil
}

func (p *Plan) checkPodRanges() error {
	for _, pods := range parseRanges(p.Cluster.Spec.ClusterNetwork.Pods.CIDRBlocks...) {
		// With podRoutes, the condition RoutesReady says so, and also where the range has to lie.
		if pods.Overlaps(p.subnet()) && !p.Hetzner.Spec.HCloudNetwork.PodRoutes {
			return reconcile.Waitf(infrav1.PodCIDRInvalidReason, "the pod range %s overlaps the subnet %s: set a range that nothing else uses in %s", pods, p.subnet(), podsField)
		}
		if err := p.checkPodRangeSize(pods); err != nil {
			return err
		}
	}
	return nil
}

// checkPodRangeSize objects to a range on which kubeadm init fails, whatever the CNI, or that cannot be divided.
func (p *Plan) checkPodRangeSize(pods netip.Prefix) error {
	name, mask := podcidr.MaskFlag(pods) // kubeadm does not read node-cidr-mask-size.
	switch size, err := strconv.Atoi(cmp.Or(podcidr.Flag(p.controlPlane, name), mask)); {
	case p.controlPlane != nil && hostBits(pods) < minHostBits:
		return reconcile.Waitf(infrav1.PodCIDRTooSmallReason, "kubeadm refuses a pod range as small as %s: set a larger one in %s", pods, podsField)
	case err != nil || (!podcidr.AllocatedByKubernetes(p.controlPlane) && !podcidr.AllocatedByProvider(p.Hetzner, p.controlPlane)):
	case pods.Bits() > size:
		return reconcile.Waitf(infrav1.PodCIDRTooSmallReason, "the pod range %s is smaller than the /%d that each Node gets: set a larger one in %s, or raise the controller manager's %s",
			pods, size, podsField, name)
	case size-pods.Bits() > podcidr.MaxNodeBits:
		return reconcile.Waitf(infrav1.PodCIDRInvalidReason, "kubeadm refuses the pod range %s while each Node gets a /%d: set a /%d or smaller in %s, or lower the controller manager's %s",
			pods, size, size-podcidr.MaxNodeBits, podsField, name)
	}
	return nil
}

// dividedRanges returns the pod ranges of which pods certainly use their Node's part.
func dividedRanges(cluster *clusterv1.Cluster, hetzner *infrav1.HetznerCluster) []netip.Prefix {
	ranges := parseRanges(cluster.Spec.ClusterNetwork.Pods.CIDRBlocks...)
	if hetzner.Spec.AgentRunsPodNetwork() {
		return ranges
	}
	if i := slices.IndexFunc(ranges, func(r netip.Prefix) bool { return r.Addr().Is4() }); i >= 0 && hetzner.Spec.HCloudNetwork.PodRoutes {
		return ranges[i : i+1]
	}
	return nil
}

// configuredPodCIDRs returns the range that fits the fewest Nodes, as a control plane, which may be nil, divides it.
func configuredPodCIDRs(cluster *clusterv1.Cluster, hetzner *infrav1.HetznerCluster, controlPlane *controlplanev1.KubeadmControlPlane) (tightest podcidr.Range) {
	divided := dividedRanges(cluster, hetzner)
	for _, r := range podcidr.Ranges(cluster, controlPlane) {
		if slices.Contains(divided, r.Prefix) && (!tightest.Limited() || r.Nodes() < tightest.Nodes()) {
			tightest = r
		}
	}
	return tightest
}

// ReadPodCIDRs returns how a cluster's pod range is divided. The routes to its Nodes show that, whatever the control
// plane is. Only where they cannot is the control plane read from the API server. network may be nil.
func ReadPodCIDRs(ctx context.Context, api client.Reader, cluster *clusterv1.Cluster, hetzner *infrav1.HetznerCluster, network *hcloud.Network) (podcidr.Range, error) {
	ranges := dividedRanges(cluster, hetzner)
	if len(ranges) == 0 {
		return podcidr.Range{}, nil
	}
	found := podcidr.Range{Prefix: ranges[0]}
	if network != nil && len(ranges) == 1 {
		for _, route := range network.Routes {
			if networkspec.Inside(route.Destination, found.Prefix) {
				found.MaskSize = max(found.MaskSize, route.Destination.Bits())
			}
		}
	}
	if found.MaskSize > 0 {
		return found, nil
	}
	controlPlane, err := lookup.KubeadmControlPlane(ctx, api, cluster)
	return configuredPodCIDRs(cluster, hetzner, controlPlane), err
}

// checkPodCapacity asks for one Node more than the replicas if a rollout needs that, since the range cannot grow later.
func (p *Plan) checkPodCapacity() error {
	cidrs := configuredPodCIDRs(p.Cluster, p.Hetzner, p.controlPlane)
	var inPools, surge int
	for _, each := range p.pools {
		if inPools += each.replicas; each.surges && each.replicas > 0 {
			surge = 1
		}
	}
	// A ClusterClass may create its MachineDeployments later.
	inTopology := int(ptr.Deref(p.Cluster.Spec.Topology.ControlPlane.Replicas, 0))
	for _, deployment := range p.Cluster.Spec.Topology.Workers.MachineDeployments {
		inTopology += int(ptr.Deref(deployment.Replicas, 0))
	}
	needed := max(inPools, inTopology) + surge
	if !cidrs.Limited() || needed <= cidrs.Nodes() {
		return nil
	}
	name, _ := podcidr.MaskFlag(cidrs.Prefix)
	return reconcile.Waitf(infrav1.PodCIDRTooSmallReason,
		"the pod range %s has a /%d for %d Nodes, and the replicas and a rollout need %d: set a larger range in %s, raise the controller manager's %s, or ask for fewer machines",
		cidrs.Prefix, cidrs.MaskSize, cidrs.Nodes(), needed, podsField, name)
}
