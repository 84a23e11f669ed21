package service

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/infrastructure/internal/workload"
	"github.com/werft-capi/werft/internal/reconcile"
)

const controllerName = "service"

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, options controller.Options) (err error) {
	r.events, r.debouncer.Poll = workload.NewRecorder(r.Clock), r.Projects.Pool.Timing().PollInterval
	type machineView struct{ Deleting, Hooked bool }
	type infraView struct {
		ProviderID string
		Addresses  []clusterv1.MachineAddress
		Deleting   bool
	}
	// A drain waits for what follows a Machine's deletion.
	soon, debounced := r.EnqueueHetznerClusterAfter(r.debouncer.Poll), r.debouncer.Handler(r.ToHetznerCluster, 1)
	b := r.NewController(mgr, options, &infrav1.HetznerCluster{}, &infrav1.HetznerClusterList{}).Named(controllerName).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.ToHetznerCluster), runner.ClusterChanged()).
		Watches(&clusterv1.Machine{}, soon, predicate.Funcs{CreateFunc: notNew}, reconcile.Changed(func(m *clusterv1.Machine) machineView {
			return machineView{!m.DeletionTimestamp.IsZero(), metav1.HasAnnotation(m.ObjectMeta, infrav1.ServiceTargetHook)}
		})).
		WatchesRawSource(r.Workloads.GetClusterSource(controllerName, r.ToHetznerCluster)).
		WatchesRawSource(r.Projects.Changes(r.enqueueForChange))
	for _, kind := range machineindex.Kinds() {
		b = b.Watches(kind, debounced, reconcile.Changed(func(obj client.Object) infraView {
			machine := machineindex.From(obj)
			return infraView{machine.ProviderID, machine.Addresses, !obj.GetDeletionTimestamp().IsZero()}
		}))
	}
	r.controller, err = b.Build(ctx, r)
	return err
}

// notNew leaves out the Machines that are new, which come in bursts. After a gap in the watch, a Machine that
// the cache has never seen may already be deleting.
func notNew(e event.CreateEvent) bool {
	return e.IsInInitialList || !e.Object.GetDeletionTimestamp().IsZero()
}

// enqueueForChange enqueues the owner of a resource, or all clusters if it has none. Servers change in bursts.
func (r *Reconciler) enqueueForChange(ctx context.Context, change hcloud.Change, queue reconcile.Queue) {
	var owned []client.ListOption
	if owner := change.Meta.Owner(); owner != "" {
		owned = append(owned, client.MatchingFields{access.OwnerIndex: owner})
	}
	for _, request := range reconcile.Requests(ctx, r.Client, &infrav1.HetznerClusterList{}, owned...) {
		if change.Meta.HasRole(infrav1.ServiceLoadBalancerRole) {
			queue.Add(request)
		} else {
			r.debouncer.Add(queue, request, 1)
		}
	}
}

func concernsUs(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer || isMarked(service)
}

// watch handles the events of a kind in the workload cluster.
func (s *scope) watch(ctx context.Context, name string, kind client.Object, enqueue handler.EventHandler, predicates ...predicate.Predicate) error {
	return s.Workloads.Watch(ctx, client.ObjectKeyFromObject(s.cluster), clustercache.NewWatcher(clustercache.WatcherOptions{
		Name: controllerName + "-" + name, Watcher: s.controller, Kind: kind, Predicates: predicates, EventHandler: enqueue,
	}))
}

// enqueueIf has the cluster reconciled for the objects that match.
func (s *scope) enqueueIf(match func(context.Context, client.Object) bool) handler.EventHandler {
	requests := []ctrl.Request{s.request}
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) []ctrl.Request {
		if !match(ctx, obj) {
			return nil
		}
		return requests
	})
}

// readWorkload sets workload, live and services, or none of them.
func (s *scope) readWorkload(ctx context.Context) error {
	key := client.ObjectKeyFromObject(s.cluster)
	cached, cachedErr := s.Workloads.GetClient(ctx, key)
	live, liveErr := s.Workloads.GetUncachedClient(ctx, key)
	err := errors.Join(cachedErr, liveErr,
		s.watch(ctx, "nodes", &corev1.Node{}, s.debouncer.HandlerFor(s.request), reconcile.Changed(stateOf)),
		s.watch(ctx, "services", &corev1.Service{}, s.enqueueIf(func(_ context.Context, obj client.Object) bool {
			service, ok := obj.(*corev1.Service)
			return ok && concernsUs(service)
		})))
	if err != nil {
		return err
	}
	if s.services, err = reconcile.List[*corev1.Service](ctx, cached, &corev1.ServiceList{}, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing Services: %w", err)
	}
	s.workload, s.live = cached, live
	return nil
}

// watchEndpoints is only called once a cluster has a Service with externalTrafficPolicy Local.
func (s *scope) watchEndpoints(ctx context.Context) error {
	cached := s.workload
	return s.watch(ctx, "endpoints", &discoveryv1.EndpointSlice{}, s.enqueueIf(func(ctx context.Context, slice client.Object) bool {
		service, _ := reconcile.GetShared(ctx, cached, slice.GetNamespace(), slice.GetLabels()[discoveryv1.LabelServiceName], &corev1.Service{}) // The resync makes up for a failure.
		return service != nil && service.Spec.HealthCheckNodePort != 0
	}))
}

// TrimEndpointSlice cuts an EndpointSlice down to what this controller reads. It is for the caches of workload clusters.
func TrimEndpointSlice(slice *discoveryv1.EndpointSlice) {
	slice.Labels = reconcile.KeepKeys(slice.Labels, discoveryv1.LabelServiceName)
	slice.Annotations, slice.OwnerReferences, slice.Ports = nil, nil, nil
	for i, endpoint := range slice.Endpoints {
		slice.Endpoints[i] = discoveryv1.Endpoint{NodeName: endpoint.NodeName, Conditions: endpoint.Conditions}
	}
}
