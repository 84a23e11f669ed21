package server

import (
	"context"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/preflight"
	"github.com/werft-capi/werft/internal/reconcile"
)

// checkEndpoint returns a WaitError if a server with these public addresses could not join the cluster.
func (c Creator) checkEndpoint(ctx context.Context, s *Scope, public infrav1.PublicNetworkSpec) error {
	cluster, err := lookup.Cluster(ctx, c.Client, s.HCloudMachine)
	if err != nil {
		return err
	}
	plan := preflight.Plan{Cluster: cluster, Hetzner: s.Hetzner, Network: s.Project.Networks().Get(s.Hetzner.Status.Network.ID)}
	why := preflight.UnlessDisproved(ctx, c.Client, s.HCloudMachine, plan.CheckServer(public, s.ControlPlane()))
	return preflight.Recheck(s.Project.Project, plan.Network, why)
}

// reservePodCIDR keeps room in the pod range for the server's Node until release is called.
func (c Creator) reservePodCIDR(ctx context.Context, s *Scope) (release func(), err error) {
	network := s.Project.Networks().Get(s.Hetzner.Status.Network.ID)
	cluster, err := lookup.Cluster(ctx, c.Client, s.HCloudMachine)
	if cluster == nil {
		return func() {}, err
	}
	cidrs, err := preflight.ReadPodCIDRs(ctx, c.APIReader, cluster, s.Hetzner, network)
	if err != nil || !cidrs.Limited() || (network != nil && cidrs.Nodes() >= hcloud.ServersPerNetwork) { // The network is full first.
		return func() {}, err
	}
	if release = s.Project.ReserveServer(s.OwnerID, cidrs.Nodes()); release == nil {
		return nil, reconcile.Waitf(infrav1.PodCIDRTooSmallReason,
			"the pod range %s has a /%d for %d Nodes, and the cluster has as many servers: scale a pool down, or roll it out with maxSurge 0 and maxUnavailable 1; more Nodes need a new cluster with a larger range",
			cidrs.Prefix, cidrs.MaskSize, cidrs.Nodes()).RetryAfter(preflight.RecheckInterval(s.Project.Project))
	}
	return release, nil
}
