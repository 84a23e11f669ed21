// Package network keeps the private network of a cluster's spec.hcloudNetwork, with its subnet and its routes.
package network

import (
	"context"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
	"github.com/werft-capi/werft/infrastructure/internal/resource/clusterservers"
	"github.com/werft-capi/werft/infrastructure/internal/resource/natgateway"
	"github.com/werft-capi/werft/infrastructure/internal/resource/servicelb"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Kind is the cluster's network. Its Ensure sets the Scope's Network or NetworkWait.
var Kind = resource.Kind{
	Name:        hcloud.KindNetwork,
	Conditions:  []string{infrav1.NetworkReadyCondition, infrav1.RoutesReadyCondition},
	DeleteAfter: []hcloud.Kind{hcloud.KindServer, hcloud.KindLoadBalancer, servicelb.Kind.Name, natgateway.Kind.Name},
	KnownIDs:    func(c *infrav1.HetznerCluster, _ infrav1.Record) []int64 { return []int64{c.Status.Network.ID} },
	New: func(s *resource.Scope) resource.Manager {
		return manager{resource.NewSet(s, s.Project.Networks(), infrav1.ClusterNetworkRole)}
	},
}

type manager struct{ resource.Set[*hcloud.Network] }

func (m manager) Ensure(ctx context.Context) (reconcile.Result, error) {
	spec := m.Hetzner.Spec.HCloudNetwork
	var results reconcile.Results
	result, err := m.ensure(ctx)
	results.Add(m.Report(infrav1.NetworkReadyCondition, spec.Enabled, result, err))
	if m.Network != nil {
		result, err = ensureRoutes(ctx, m.Set, m.Network)
	} else if spec.Enabled {
		m.NetworkWait = &reconcile.WaitError{
			Reason: infrav1.WaitingForInfrastructureReason, Message: "waiting for the network",
			Transient: !result.Done() || reconcile.HasReason(err, infrav1.WaitingForHetznerReason),
			Unknown:   reconcile.HasReason(err, infrav1.HetznerUnreachableReason),
		}
		result, err = reconcile.Result{}, m.NetworkWait
	}
	m.Unusable = m.Unusable || m.NetworkWait != nil || reconcile.HasReason(err, infrav1.PodCIDRInvalidReason)
	results.Add(m.Report(infrav1.RoutesReadyCondition, spec.PodRoutes || len(spec.Routes) > 0, result, err))
	return results.Get()
}

// ensure sets the Scope's Network once servers can join it.
func (m manager) ensure(ctx context.Context) (reconcile.Result, error) {
	spec := m.Hetzner.Spec.HCloudNetwork
	if !spec.Enabled {
		return reconcile.Result{}, nil
	}
	if err := m.Project.Require(hcloud.KindNetwork); err != nil {
		return reconcile.Result{}, err
	}
	network, existing, err := m.find(ctx)
	subnet := hcloud.Subnet{Range: networkspec.Range(spec.SubnetCIDRBlock), Zone: string(spec.NetworkZone)}
	switch invalid, id := networkspec.Check(&m.Hetzner.Spec), m.Hetzner.Status.Network.ID; {
	case err != nil:
		return reconcile.Result{}, err
	case len(invalid) > 0 && (network == nil || !subnet.Range.IsValid()):
		return reconcile.Result{}, reconcile.Waitf(infrav1.InvalidConfigurationReason, "%v", invalid[0])
	case network == nil && id != 0 && len(clusterservers.Of(m.Scope).Own()) > 0:
		return reconcile.Result{}, reconcile.Waitf(infrav1.NetworkNotFoundReason,
			"network %d was deleted, and the servers have lost their private addresses: a new network is created once the cluster has no servers", id)
	case network == nil:
		return m.create(ctx, subnet)
	case !existing && m.zoneHasChanged(network, subnet):
		return m.removeSubnet(ctx, network)
	case !hasSubnet(network, subnet, caph.IgnoresNetworkZone(spec)):
		return m.addSubnet(ctx, network, subnet, existing)
	}
	m.Network, m.Hetzner.Status.Network = network, infrav1.NetworkStatus{ID: network.ID, Existing: existing}
	if existing {
		return reconcile.Result{}, nil
	}
	return m.EnsureLabels(ctx, network)
}

// find returns the cluster's network, or nil if it has yet to be created, and whether the user brought it.
func (m manager) find(ctx context.Context) (network *hcloud.Network, existing bool, err error) {
	status := m.Hetzner.Status.Network
	if name := m.Hetzner.Spec.HCloudNetwork.Name; name != "" {
		if known := m.Table.Get(status.ID); known != nil && status.Existing {
			return known, true, nil // It may have been renamed.
		}
		network, err = m.Existing(ctx, name, resource.NameField{Path: "hcloudNetwork.name", Immutable: status.ID != 0}, infrav1.NetworkNotFoundReason)
		return network, true, err
	}
	if network = resource.Pick(m.own(), status.ID); network != nil {
		return network, false, nil
	}
	network = resource.Pick(caph.LabelledNetworks(m.Table, m.Hetzner.Name), status.ID)
	return network, network != nil, nil
}

// own returns the networks that the cluster made. One without the owner label also needs the very name that the
// cluster gives: a network that the user brought by a label may well have a name that starts with the cluster's.
func (m manager) own() []*hcloud.Network {
	status := m.Hetzner.Status.Network
	if status.Existing || m.Hetzner.Spec.HCloudNetwork.Name != "" {
		return m.Own()
	}
	return slices.DeleteFunc(m.Own(status.ID), func(n *hcloud.Network) bool {
		return n.Owner() == "" && !slices.Contains(m.Owner.Names(m.Hetzner.Name), n.Name)
	})
}

func hasSubnet(network *hcloud.Network, want hcloud.Subnet, anyZone bool) bool {
	return slices.ContainsFunc(network.Subnets, func(have hcloud.Subnet) bool {
		return have == want || (anyZone && have.Range == want.Range && !have.VSwitch)
	})
}

// zoneHasChanged reports whether a cluster that has yet to be provisioned has its only subnet in another zone than the
// spec's, and no server in it.
func (m manager) zoneHasChanged(network *hcloud.Network, want hcloud.Subnet) bool {
	status := &m.Hetzner.Status
	moved := status.Network.ID == 0 && m.Hetzner.Spec.ControlPlaneEndpoint.Complete() // Status no longer tells whether it was provisioned.
	if status.Initialization.Done() || moved || len(network.Subnets) != 1 {
		return false
	}
	have := network.Subnets[0]
	return have.Range == want.Range && have.Zone != want.Zone && len(m.Project.Members(network)) == 0
}

// removeSubnet removes a network's only subnet, so that the next reconcile adds it in the spec's zone.
func (m manager) removeSubnet(ctx context.Context, network *hcloud.Network) (reconcile.Result, error) {
	if err := m.Project.Require(hcloud.KindLoadBalancer); err != nil {
		return reconcile.Result{}, err
	}
	subnet := network.Subnets[0]
	if attached := m.Project.LoadBalancers().Where(func(lb *hcloud.LoadBalancer) bool { return lb.Private.In(network.ID).IsValid() }); len(attached) > 0 {
		return reconcile.Result{}, reconcile.Waitf(infrav1.NetworkMismatchReason,
			"load balancer %q is already in network %q, in %s: set networkZone and the locations back to that zone, or delete the cluster and create it again",
			attached[0].Name, network.Name, subnet.Zone)
	}
	return m.Changed(m.Project.DeleteSubnet(ctx, network, subnet))
}

func (m manager) addSubnet(ctx context.Context, network *hcloud.Network, subnet hcloud.Subnet, existing bool) (reconcile.Result, error) {
	if why := subnetConflict(network, subnet); why != "" {
		return reconcile.Result{}, m.Table.AwaitFix(network, reconcile.Waitf(infrav1.NetworkMismatchReason,
			"subnet %s in %s does not fit network %q, since %s: change the network, or create the cluster with another subnetCidrBlock or networkZone",
			subnet.Range, subnet.Zone, network.Name, why))
	}
	if existing {
		if err := m.Record.Update(ctx, func(r *infrav1.Record) { r.Network.Subnets = append(r.Network.Subnets, subnet.Range.String()) }); err != nil {
			return reconcile.Result{}, err
		}
	}
	return m.Changed(m.Project.AddSubnet(ctx, network, subnet))
}

// subnetConflict says why a subnet cannot be added to a network, or nothing.
func subnetConflict(network *hcloud.Network, want hcloud.Subnet) string {
	if !networkspec.Inside(want.Range, network.Range) {
		return "its range is " + network.Range.String()
	}
	for _, subnet := range network.Subnets {
		if subnet.Zone != want.Zone {
			return "it lies in " + subnet.Zone
		}
		if subnet.Range.Overlaps(want.Range) {
			return "it has the subnet " + subnet.Range.String()
		}
	}
	return ""
}

func (m manager) Delete(ctx context.Context) (reconcile.Result, error) {
	var results reconcile.Results
	own := m.own()
	if len(own) == 0 {
		results.Add(m.restore(ctx))
	}
	for _, network := range append(own, m.OtherRoles()...) {
		results.Add(m.DeleteUnlessProtected(ctx, network, m.checkEmpty))
	}
	return results.Get()
}

// checkEmpty returns a WaitError while others are in a network, since deleting it would cut them off unasked.
func (m manager) checkEmpty(ctx context.Context, network *hcloud.Network) error {
	if err := resource.CheckUnused(m.Set, network); err != nil {
		return err
	}
	var left []*hcloud.LoadBalancer
	for _, id := range network.LoadBalancerIDs {
		switch lb, err := m.Project.LoadBalancers().Confirm(ctx, id); {
		case err != nil:
			return err
		case lb == nil || !lb.Private.In(network.ID).IsValid():
		case lb.ID == m.Hetzner.Status.LoadBalancerID(): // The cluster's own, which is kept for its protection.
		case isHCCMs(lb):
			left = append(left, lb)
		default:
			return m.Project.LoadBalancers().AwaitFix(lb, reconcile.Waitf(infrav1.InUseReason,
				"load balancer %q is not the cluster's and is in network %q: delete or detach it, or protect the network from deletion to keep it", lb.Name, network.Name))
		}
	}
	return m.detachHCCM(ctx, network, left)
}

// restore takes the routes and the subnet on record out of the user's network.
func (m manager) restore(ctx context.Context) (reconcile.Result, error) {
	added := m.Record.Network
	if len(added.Routes)+len(added.Subnets) == 0 {
		return reconcile.Result{}, nil
	}
	network, _, err := m.find(ctx)
	if network == nil {
		if reconcile.HasReason(err, infrav1.NetworkNotFoundReason) {
			err = nil
		}
		return reconcile.Result{}, err
	}
	if err := m.Table.FreshAt(network, m.Hetzner.DeletionTimestamp.Time); err != nil {
		return reconcile.Result{}, err
	}
	if result, err := syncRoutes(ctx, m.Set, network, nil, nil); err != nil || !result.Done() {
		return result, err
	}
	for _, subnet := range network.Subnets {
		if !slices.Contains(added.Subnets, subnet.Range.String()) {
			continue
		}
		// Hetzner refuses while others have an address in it. It is then theirs to keep.
		result, err := m.Project.DeleteSubnet(ctx, network, subnet)
		if !reconcile.HasReason(err, infrav1.RequestRefusedReason) && !reconcile.HasReason(err, infrav1.InUseReason) {
			return m.Changed(result, err)
		}
		resource.KeptEvent.Emit(m.Recorder, m.Hetzner, "Subnet %s stays in network %q, since Hetzner refuses to remove it", subnet.Range, network.Name)
	}
	return reconcile.Result{}, nil
}

func (m manager) Recognize(meta *hcloud.Meta) resource.Recognition {
	switch status := m.Hetzner.Status.Network; {
	case meta.ID == status.ID && !status.Existing:
		return resource.InUse
	case resource.BaseName(meta) == m.Hetzner.Name:
		return resource.Expected
	default:
		return resource.Unexpected
	}
}
