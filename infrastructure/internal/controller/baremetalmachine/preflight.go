package baremetalmachine

import (
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/preflight"
	"github.com/werft-capi/werft/internal/reconcile"
)

// checkCanJoin keeps a new machine from taking a host whose Node could not work.
func (r *Reconciler) checkCanJoin(ctx context.Context, cluster *clusterv1.Cluster, hetzner *infrav1.HetznerCluster, machine *infrav1.HetznerBareMetalMachine) error {
	switch {
	case machine.Spec.ProviderID != "":
		return nil
	case conditions.IsFalse(hetzner, infrav1.ConfigurationValidCondition):
		return reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "waiting for HetznerCluster %s: its conditions say for what", hetzner.Name).RetryAfter(clusterRetry)
	case !hetzner.Spec.ControlPlaneLoadBalancer.PrivateOnly:
		return nil
	}
	project, err := r.Projects.Open(ctx, hetzner, hcloud.KindNetwork)
	if err != nil {
		return nil //nolint:nilerr // An outage of the Cloud API shows nothing about the network, and must not hold up a host.
	}
	plan := preflight.Plan{Cluster: cluster, Hetzner: hetzner, Network: project.Networks().Get(hetzner.Status.Network.ID)}
	return preflight.Recheck(project.Project, plan.Network, preflight.UnlessDisproved(ctx, r.Client, machine, plan.CheckHost()))
}
