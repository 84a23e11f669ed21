package replacement

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/remediation"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// SetupWithManager starts the controller. Secrets and hosts are not watched: a host's failure shows on its machine,
// and a cluster with a failed machine is polled.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, options controller.Options) error {
	type machineView struct{ HasNode, Outdated, Leaving, Controlled bool }
	machineChanged := reconcile.Changed(func(m *clusterv1.Machine) machineView {
		return machineView{m.Status.NodeRef.IsDefined(), ownerWantsOtherSpec(m), remediation.Leaving(m), metav1.GetControllerOfNoCopy(m) != nil}
	})
	reasonChanged := reconcile.Changed(func(m reconcile.Object) string { return conditions.GetReason(m, clusterv1.ReadyCondition) })
	domainsChanged := reconcile.Changed(func(c *clusterv1.Cluster) []clusterv1.FailureDomain { return c.Status.FailureDomains })
	// The HetznerCluster's status changes with every server.
	pausedOrResync := predicate.Or(reconcile.Changed(func(c *infrav1.HetznerCluster) bool { return annotations.HasPaused(c) }),
		predicate.Not[client.Object](predicate.ResourceVersionChangedPredicate{}))
	r.debouncer.Poll = r.Projects.Pool.Timing().PollInterval
	toCluster := r.debouncer.Handler(r.ToHetznerCluster, 1)
	return r.NewController(mgr, options, &infrav1.HetznerCluster{}, &infrav1.HetznerClusterList{}, builder.WithPredicates(pausedOrResync)).
		Named("replacement").
		Watches(&clusterv1.Cluster{}, toCluster, predicate.Or(runner.ClusterChanged(), domainsChanged)).
		Watches(&clusterv1.Machine{}, toCluster, machineChanged).
		Watches(&infrav1.HCloudMachine{}, toCluster, reasonChanged).
		Watches(&infrav1.HetznerBareMetalMachine{}, toCluster, reasonChanged).
		Complete(ctx, ctrlreconcile.AsReconciler(r.Client, r))
}
