package baremetalmachine

import (
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// SetupWithManager starts the controller. It needs lookup.ClusterIndex for its kind.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, concurrency int) error {
	list := &infrav1.HetznerBareMetalMachineList{}
	specChanged := predicate.GenerationChangedPredicate{}
	ofMachine := util.MachineToInfrastructureMapFunc(infrav1.GroupVersion.WithKind("HetznerBareMetalMachine"))
	return r.NewController(mgr, controller.Options{MaxConcurrentReconciles: concurrency}, &infrav1.HetznerBareMetalMachine{}, list).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(ofMachine), specChanged).
		Watches(&clusterv1.Cluster{}, r.EnqueueSameCluster(list), runner.ClusterChanged()).
		Watches(&infrav1.HetznerCluster{}, r.EnqueueSameCluster(list), specChanged).
		Watches(&infrav1.HetznerBareMetalHost{}, handler.EnqueueRequestsFromMapFunc(r.concernedBy)).
		Complete(ctx, r)
}

// concernedBy wakes a host's machine or, if it has none, all that might want it. It is called
// with both the old and the new host, so a machine hears of its release.
func (r *Reconciler) concernedBy(ctx context.Context, obj client.Object) []ctrl.Request {
	host, _ := obj.(*infrav1.HetznerBareMetalHost)
	if name := host.Consumer(); name != "" {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: host.Namespace, Name: name}}}
	}
	return reconcile.Requests(ctx, r.Client, &infrav1.HetznerBareMetalMachineList{}, client.InNamespace(host.Namespace))
}
