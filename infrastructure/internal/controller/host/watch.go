package host

import (
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

// SetupWithManager starts the controller. A worker spends its time waiting on one host, so many are cheap.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, concurrency int) error {
	type machineView struct {
		Host       string
		Generation int64 // Deletion raises it too.
		Abandon    string
	}
	machineChanged := reconcile.Changed(func(m *infrav1.HetznerBareMetalMachine) machineView {
		return machineView{m.HostName(), m.Generation, m.Annotations[infrav1.AbandonAnnotation]}
	})
	pauseChanged := reconcile.Changed(func(cluster *clusterv1.Cluster) *bool { return cluster.Spec.Paused })
	specChanged := predicate.GenerationChangedPredicate{}
	return r.NewController(mgr, controller.Options{MaxConcurrentReconciles: concurrency}, &infrav1.HetznerBareMetalHost{}, &infrav1.HetznerBareMetalHostList{}).
		Watches(&infrav1.HetznerBareMetalHost{}, r.hosts(sameServer), specChanged).
		Watches(&infrav1.HetznerBareMetalMachine{}, r.hosts(ofMachine), machineChanged).
		Watches(&clusterv1.Cluster{}, r.hosts(claimedNearby), pauseChanged).
		Watches(&infrav1.HetznerCluster{}, r.hosts(claimedNearby), specChanged).
		WatchesMetadata(secretcache.Metadata(), r.hosts(readsSecret)).
		Complete(ctx, r)
}

// hosts wakes the hosts that an event's object concerns.
func (r *Reconciler) hosts(concerns func(client.Object, *infrav1.HetznerBareMetalHost) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) []ctrl.Request {
		var hosts infrav1.HetznerBareMetalHostList
		if err := r.Client.List(ctx, &hosts, client.UnsafeDisableDeepCopy); err != nil {
			return nil // The cache fails only while the manager stops.
		}
		var requests []ctrl.Request
		for i := range hosts.Items {
			if host := &hosts.Items[i]; concerns(obj, host) {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(host)})
			}
		}
		return requests
	})
}

func sameServer(obj client.Object, host *infrav1.HetznerBareMetalHost) bool {
	other, ok := obj.(*infrav1.HetznerBareMetalHost)
	return ok && other.Spec.ServerID == host.Spec.ServerID
}

func ofMachine(obj client.Object, host *infrav1.HetznerBareMetalHost) bool {
	machine, ok := obj.(*infrav1.HetznerBareMetalMachine)
	return ok && (machine.ServerID() == host.Spec.ServerID || (machine.Namespace == host.Namespace && machine.Name == host.Consumer()))
}

func claimedNearby(obj client.Object, host *infrav1.HetznerBareMetalHost) bool {
	return obj.GetNamespace() == host.Namespace && (host.Spec.ConsumerRef != nil || host.Status.Record.Claim != nil)
}

func readsSecret(secret client.Object, host *infrav1.HetznerBareMetalHost) bool {
	claim := host.Status.Record.Claim
	if secret.GetNamespace() != host.Namespace || claim == nil || claim.Credentials == nil {
		return false
	}
	name, refs := secret.GetName(), claim.Credentials
	return name == refs.Robot.Name || name == refs.Rescue.Name || name == refs.System.SecretRef.Name
}
