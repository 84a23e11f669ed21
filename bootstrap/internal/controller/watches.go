package controller

import (
	"context"
	"fmt"

	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/secret"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/werft-capi/werft/internal/providerconflict"
	"github.com/werft-capi/werft/internal/secretcache"
)

const (
	controllerName = "kubeadmconfig"

	// bySecret indexes configs, and what they are made from, by the Secrets that they take values from.
	bySecret = "werft.secret"
	// byCluster indexes Machines and MachinePools that use a KubeadmConfig.
	byCluster = "werft.cluster"
)

// SetupWithManager starts the controller with mgr.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, options controller.Options) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &bootstrapv1.KubeadmConfig{}, bySecret, referencedSecrets); err != nil {
		return fmt.Errorf("indexing KubeadmConfigs: %w", err)
	}
	b := ctrl.NewControllerManagedBy(mgr).
		Named(controllerName).
		WithOptions(options).
		For(&bootstrapv1.KubeadmConfig{}).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.configsOfCluster), whenChanged(describeCluster)).
		WatchesMetadata(secretcache.Metadata(), handler.EnqueueRequestsFromMapFunc(r.configsOfSecret),
			builder.WithPredicates(predicate.ResourceVersionChangedPredicate{}, predicate.Funcs{CreateFunc: isNews})).
		WatchesMetadata(providerconflict.Deployment(), handler.EnqueueRequestsFromMapFunc(r.allConfigs),
			builder.WithPredicates(upstreamProvider.ComesOrGoes(mgr.GetLogger().WithValues("controller", controllerName)))).
		WatchesRawSource(r.Workloads.GetClusterSource(controllerName, r.configsOfCluster))

	owners := []client.Object{&clusterv1.Machine{}}
	if feature.Gates.Enabled(feature.MachinePool) {
		owners = append(owners, &clusterv1.MachinePool{})
	}
	for _, kind := range owners {
		if err := mgr.GetFieldIndexer().IndexField(ctx, kind, byCluster, ownersCluster); err != nil {
			return fmt.Errorf("indexing %T: %w", kind, err)
		}
		b = b.Watches(kind, handler.EnqueueRequestsFromMapFunc(r.configsOfOwner),
			whenChanged(func(o client.Object) ownerFacts { return describeOwner(o).ownerFacts }))
	}
	return b.Complete(r)
}

// whenChanged drops the updates that leave everything we read as it was, which
// are most of a Machine's and a Cluster's.
func whenChanged[T comparable](describe func(client.Object) T) builder.Predicates {
	return builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() || describe(e.ObjectOld) != describe(e.ObjectNew)
	}})
}

type clusterFacts struct {
	paused, provisioned, initialised bool
	endpoint                         clusterv1.APIEndpoint
	controlPlane                     clusterv1.ContractVersionedObjectReference
	stop                             string
	hasStop                          bool
}

func describeCluster(object client.Object) clusterFacts {
	cluster, ok := object.(*clusterv1.Cluster)
	if !ok {
		return clusterFacts{}
	}
	stop, hasStop := cluster.Annotations[StopOnPreCommandFailureAnnotation]
	return clusterFacts{
		paused:       ptr.Deref(cluster.Spec.Paused, false),
		provisioned:  ptr.Deref(cluster.Status.Initialization.InfrastructureProvisioned, false),
		initialised:  initialised(cluster),
		endpoint:     cluster.Spec.ControlPlaneEndpoint,
		controlPlane: cluster.Spec.ControlPlaneRef,
		stop:         stop,
		hasStop:      hasStop,
	}
}

// isNews drops the first listing, after which every config is reconciled anyway.
func isNews(e event.CreateEvent) bool { return !e.IsInInitialList }

func ownersCluster(object client.Object) []string {
	if o := describeOwner(object); o.configName != "" {
		return []string{o.clusterName}
	}
	return nil
}

func request(namespace, name string) ctrl.Request {
	return ctrl.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}
}

func (r *Reconciler) configsOfOwner(ctx context.Context, object client.Object) []ctrl.Request {
	o := describeOwner(object)
	if o.configName == "" {
		return nil
	}
	requests := []ctrl.Request{request(object.GetNamespace(), o.configName)}
	if o.controlPlane {
		// The init lock may have lost its holder.
		requests = append(requests, r.configsIn(ctx, object.GetNamespace(), o.clusterName, func(peer owner) bool {
			return peer.controlPlane && peer.dataSecretName == ""
		})...)
	}
	return requests
}

func (r *Reconciler) configsOfCluster(ctx context.Context, cluster client.Object) []ctrl.Request {
	return r.configsIn(ctx, cluster.GetNamespace(), cluster.GetName(), func(owner) bool { return true })
}

func (r *Reconciler) configsOfSecret(ctx context.Context, object client.Object) []ctrl.Request {
	r.Secrets.Evict(ctx, client.ObjectKeyFromObject(object))
	namespace, name := object.GetNamespace(), object.GetName()
	requests := r.listConfigs(ctx, client.InNamespace(namespace), client.MatchingFields{bySecret: name})
	// A config of the same name either owns the Secret or is blocked by it.
	if r.Client.Get(ctx, client.ObjectKeyFromObject(object), &bootstrapv1.KubeadmConfig{}, client.UnsafeDisableDeepCopy) == nil {
		requests = append(requests, request(namespace, name))
	}
	if cluster, _, err := secret.ParseSecretName(name); err == nil {
		requests = append(requests, r.configsIn(ctx, namespace, cluster, func(o owner) bool { return !o.hasServer })...)
	}
	return requests
}

func (r *Reconciler) allConfigs(ctx context.Context, _ client.Object) []ctrl.Request {
	return r.listConfigs(ctx)
}

func (r *Reconciler) listConfigs(ctx context.Context, options ...client.ListOption) []ctrl.Request {
	var configs bootstrapv1.KubeadmConfigList
	r.listForWatch(ctx, &configs, options...)
	requests := make([]ctrl.Request, len(configs.Items))
	for i := range configs.Items {
		requests[i] = request(configs.Items[i].Namespace, configs.Items[i].Name)
	}
	return requests
}

// configsIn returns the configs of a cluster whose owners are wanted.
func (r *Reconciler) configsIn(ctx context.Context, namespace, cluster string, wanted func(owner) bool) []ctrl.Request {
	var requests []ctrl.Request
	add := func(object client.Object) {
		if o := describeOwner(object); wanted(o) {
			requests = append(requests, request(namespace, o.configName))
		}
	}
	ofCluster := []client.ListOption{client.InNamespace(namespace), client.MatchingFields{byCluster: cluster}}
	var machines clusterv1.MachineList
	r.listForWatch(ctx, &machines, ofCluster...)
	for i := range machines.Items {
		add(&machines.Items[i])
	}
	if feature.Gates.Enabled(feature.MachinePool) {
		var pools clusterv1.MachinePoolList
		r.listForWatch(ctx, &pools, ofCluster...)
		for i := range pools.Items {
			add(&pools.Items[i])
		}
	}
	return requests
}

func (r *Reconciler) listForWatch(ctx context.Context, list client.ObjectList, options ...client.ListOption) {
	if err := r.Client.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...); err != nil && ctx.Err() == nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot find the KubeadmConfigs that an event concerns")
	}
}
