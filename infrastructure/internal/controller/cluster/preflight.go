package cluster

import (
	"context"
	"slices"

	"k8s.io/utils/ptr"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/preflight"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
	"github.com/werft-capi/werft/infrastructure/internal/resource/clusterservers"
	"github.com/werft-capi/werft/internal/reconcile"
)

// checkConfiguration holds a cluster that cannot work before anything is billed. One that has been started is never
// held: its Nodes may have other ranges than its manifests have now.
func (r *Reconciler) checkConfiguration(ctx context.Context, s *resource.Scope) (reconcile.Result, error) {
	var err error
	if !started(s) {
		err = r.checkPlan(ctx, s)
		s.Unusable = s.Unusable || err != nil
		s.Held = s.Unusable
	}
	return s.Report(infrav1.ConfigurationValidCondition, false, reconcile.Result{}, err)
}

func (r *Reconciler) checkPlan(ctx context.Context, s *resource.Scope) error {
	plan := preflight.Plan{Cluster: s.Cluster, Hetzner: s.Hetzner, Network: s.Network}
	if err := plan.Read(ctx, r.Client, r.APIReader); err != nil {
		return err
	}
	if err := preflight.AwaitManifests(s.Hetzner, r.Clock, s.Project.Timing()); err != nil && !plan.Complete() {
		return err
	}
	return preflight.Recheck(s.Project.Project, s.Network, plan.Check())
}

// started reports whether the cluster has a control plane, a server or a host. A move or a restore drops status, so
// that alone cannot tell.
func started(s *resource.Scope) bool {
	return ptr.Deref(s.Cluster.Status.Initialization.ControlPlaneInitialized, false) || len(clusterservers.Of(s).Own()) > 0 ||
		slices.ContainsFunc(s.Machines, func(m machineindex.Machine) bool {
			return m.ProviderID != "" || m.Object.GetAnnotations()[infrav1.HostAnnotation] != ""
		})
}
