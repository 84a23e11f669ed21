package admission

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/infrastructure/internal/record"
)

// A cluster that never came up can change its location. Its load balancer is never replaced for that: the Cluster, the
// kubeconfig and the bootstrap data have its address, and it reaches servers anywhere in its network zone. So these
// checks refuse what would have no effect or cannot work, and no endpoint depends on them.

const createAnew = "to use another zone, delete the cluster and create it there"

// checkRegionUpdate lets the load balancer's region change until it has a target.
func checkRegionUpdate(before, after *infrav1.HetznerCluster) field.ErrorList {
	old, next, lb := before.Spec.ControlPlaneLoadBalancer.Region, after.Spec.ControlPlaneLoadBalancer.Region, before.Status.ControlPlaneLoadBalancer
	if old == next || !after.Spec.ControlPlaneLoadBalancer.Enabled || lacksLoadBalancer(before) {
		return nil
	}
	forbid := func(format string, args ...any) field.ErrorList {
		return field.ErrorList{field.Forbidden(specPath.Child("controlPlaneLoadBalancer", "region"), fmt.Sprintf(format, args...))}
	}
	if lb == nil {
		return forbid("cannot change before status shows whether the cluster runs: keep %q, or try again once the condition LoadBalancerReady is true", old)
	}
	switch actual := cmp.Or(infrav1.Region(lb.Region), old); {
	case next == actual:
		return nil
	case len(lb.Targets) > 0:
		return forbid("cannot change once the control plane has a server: keep %q (in Werft's templates, HCLOUD_REGION or the variable loadBalancerRegion). "+
			"To put new servers elsewhere, change only controlPlaneRegions", old)
	case next.Zone() != actual.Zone():
		return forbid("the load balancer is in %s, and its address is the endpoint: choose a location in %s; %s", actual, actual.Zone(), createAnew)
	default:
		return nil
	}
}

// checkZoneUpdate lets the network's zone change while the cluster waits for its load balancer, and so has neither an
// endpoint nor a server. A zone in which the cluster's locations do not lie can always be corrected.
func checkZoneUpdate(before, after *infrav1.HetznerCluster) field.ErrorList {
	old := before.Spec.HCloudNetwork
	switch {
	case !old.Enabled || old.NetworkZone == after.Spec.HCloudNetwork.NetworkZone || len(networkspec.CheckZone(&before.Spec)) > 0:
		return nil
	case before.Spec.ControlPlaneLoadBalancer.Enabled && lacksLoadBalancer(before) && !before.Status.Network.Existing:
		return nil
	default:
		return field.ErrorList{field.Forbidden(specPath.Child("hcloudNetwork", "networkZone"),
			fmt.Sprintf("is immutable once the cluster has an endpoint or uses an existing network: keep %q; %s", old.NetworkZone, createAnew))}
	}
}

// createRefusals are the reasons of a load balancer that Hetzner has not created.
var createRefusals = []string{infrav1.SoldOutReason, infrav1.QuotaExceededReason, infrav1.RequestRefusedReason}

// lacksLoadBalancer reports whether a cluster is known to have had no load balancer yet. A move or a restore drops
// status, and keeps the endpoint and the record.
func lacksLoadBalancer(c *infrav1.HetznerCluster) bool {
	switch endpoint := c.Spec.ControlPlaneEndpoint; {
	case c.Status.ControlPlaneLoadBalancer != nil || c.Status.Initialization.Done():
		return false
	case endpoint != nil && endpoint.Host != "": // It may be the user's own name.
		return slices.Contains(createRefusals, conditions.GetReason(c, infrav1.LoadBalancerReadyCondition))
	default: // A re-apply may have emptied the host.
		return record.Of(c).TokenDigest == "" || c.Status.Record.OwnerID != ""
	}
}
