package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/providerconflict"
	"github.com/werft-capi/werft/internal/secretcache"
)

// +kubebuilder:rbac:groups=bootstrap.cluster.x-k8s.io,resources=kubeadmconfigtemplates,verbs=list;watch
// +kubebuilder:rbac:groups=controlplane.cluster.x-k8s.io,resources=kubeadmcontrolplanes;kubeadmcontrolplanetemplates,verbs=list;watch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusterclasses,verbs=list;watch

const (
	controlPlaneCRD         = "kubeadmcontrolplanes.controlplane.cluster.x-k8s.io"
	controlPlaneTemplateCRD = "kubeadmcontrolplanetemplates.controlplane.cluster.x-k8s.io"
)

// referrerKind is a kind whose objects name Secrets.
type referrerKind struct {
	object client.Object
	list   client.ObjectList
	// crd is set for a kind that may be installed later, or never.
	crd string
	// inClass says that Clusters of other namespaces may use the objects, through a ClusterClass.
	inClass bool
}

// secretMoveReconciler makes `clusterctl move` carry the Secrets that bootstrap data
// is made from. It ignores pauses and shards: a Secret belongs to no one cluster, and
// every shard comes to the same result.
type secretMoveReconciler struct {
	cache      cache.Cache
	secrets    move.Secrets
	controller controller.Controller

	// Only the one worker touches these.
	watched, pending []referrerKind
}

// setupSecretMove needs the index bySecret of KubeadmConfigs.
func setupSecretMove(ctx context.Context, mgr ctrl.Manager) (err error) {
	r := &secretMoveReconciler{
		cache: mgr.GetCache(),
		secrets: move.Secrets{
			Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Recorder: mgr.GetEventRecorder(ProviderName), Provider: ProviderName, Clock: clock.RealClock{},
		},
		pending: []referrerKind{
			{object: &controlplanev1.KubeadmControlPlane{}, list: &controlplanev1.KubeadmControlPlaneList{}, crd: controlPlaneCRD},
			{object: &controlplanev1.KubeadmControlPlaneTemplate{}, list: &controlplanev1.KubeadmControlPlaneTemplateList{}, crd: controlPlaneTemplateCRD, inClass: true},
		},
	}
	all := handler.EnqueueRequestsFromMapFunc(r.allSecrets)
	r.controller, err = ctrl.NewControllerManagedBy(mgr).Named("secretmove").
		WithOptions(controller.Options{MaxConcurrentReconciles: 1}).
		For(secretcache.Metadata(), builder.OnlyMetadata).
		WatchesMetadata(secretcache.Metadata(), handler.EnqueueRequestsFromMapFunc(r.secrets.RequestOriginal)).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.secretsOfCluster), whenChanged(classNamespace)).
		WatchesMetadata(providerconflict.Deployment(), all, builder.WithPredicates(upstreamProvider.ComesOrGoes(logr.Discard()))).
		WatchesMetadata(crdMetadata(), all, builder.WithPredicates(predicate.NewPredicateFuncs(isControlPlaneCRD))).
		Build(r)
	if err != nil {
		return err
	}
	return errors.Join(
		r.watch(referrerKind{object: &bootstrapv1.KubeadmConfig{}, list: &bootstrapv1.KubeadmConfigList{}}),
		r.indexAndWatch(ctx, referrerKind{object: &bootstrapv1.KubeadmConfigTemplate{}, list: &bootstrapv1.KubeadmConfigTemplateList{}, inClass: true}),
		r.indexAndWatch(ctx, referrerKind{object: &clusterv1.ClusterClass{}, list: &clusterv1.ClusterClassList{}, inClass: true}),
	)
}

// Reconcile does one pass over a Secret, which may not exist.
func (r *secretMoveReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	kinds, err := r.kinds(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	if objection, err := upstreamProvider.Objection(ctx, r.cache); objection != "" || err != nil {
		return ctrl.Result{}, err
	}
	found := secretcache.Metadata()
	if err := r.cache.Get(ctx, req.NamespacedName, found); apierrors.IsNotFound(err) {
		return r.secrets.Reconcile(ctx, req.NamespacedName, nil, move.Unused)
	} else if err != nil {
		return ctrl.Result{}, err
	}
	needed, err := r.isReferenced(ctx, kinds, req.NamespacedName)
	if err == nil && !needed && move.LeftBehind(found) {
		needed, err = r.belongsToCluster(ctx, found)
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	use := move.Unused
	if needed {
		use = move.InUse
	}
	return r.secrets.Reconcile(ctx, req.NamespacedName, found, use)
}

func (r *secretMoveReconciler) isReferenced(ctx context.Context, kinds []referrerKind, key client.ObjectKey) (bool, error) {
	for _, kind := range kinds {
		namespace := key.Namespace
		if kind.inClass {
			namespace = metav1.NamespaceAll
		}
		referrers, err := r.list(ctx, kind.list, client.InNamespace(namespace), client.MatchingFields{bySecret: key.Name})
		if err != nil {
			return false, err
		}
		for _, referrer := range referrers {
			if referrer.GetNamespace() == key.Namespace {
				return true, nil
			}
			clusters, err := r.clustersWithClassIn(ctx, referrer.GetNamespace(), client.InNamespace(key.Namespace))
			if err != nil || len(clusters) > 0 {
				return len(clusters) > 0, err
			}
		}
	}
	return false, nil
}

// belongsToCluster reports whether clusterctl would move a Secret but for an owner that it
// leaves behind: a cluster's certificates and kubeconfig, and a ClusterResourceSet's resources.
func (r *secretMoveReconciler) belongsToCluster(ctx context.Context, found client.Object) (bool, error) {
	if slices.ContainsFunc(found.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == "ClusterResourceSet" }) {
		return true, nil
	}
	for _, purpose := range clusterSecrets {
		if name, ok := strings.CutSuffix(found.GetName(), "-"+string(purpose)); ok {
			err := r.cache.Get(ctx, client.ObjectKey{Namespace: found.GetNamespace(), Name: name}, &clusterv1.Cluster{}, client.UnsafeDisableDeepCopy)
			return err == nil, client.IgnoreNotFound(err)
		}
	}
	return false, nil
}

var clusterSecrets = []secret.Purpose{
	secret.Kubeconfig, secret.ClusterCA, secret.EtcdCA, secret.ServiceAccount, secret.FrontProxyCA, secret.APIServerEtcdClient,
}

func classNamespace(object client.Object) string {
	if cluster, ok := object.(*clusterv1.Cluster); ok {
		return cluster.Spec.Topology.ClassRef.Namespace
	}
	return ""
}

func (r *secretMoveReconciler) clustersWithClassIn(ctx context.Context, namespace string, options ...client.ListOption) ([]client.Object, error) {
	clusters, err := r.list(ctx, &clusterv1.ClusterList{}, options...)
	return slices.DeleteFunc(clusters, func(cluster client.Object) bool { return classNamespace(cluster) != namespace }), err
}

// list returns cached objects of the list's kind. They must not be changed.
func (r *secretMoveReconciler) list(ctx context.Context, kind client.ObjectList, options ...client.ListOption) ([]client.Object, error) {
	list := kind.DeepCopyObject().(client.ObjectList)
	if err := r.cache.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		return nil, fmt.Errorf("listing %T: %w", list, err)
	}
	var objects []client.Object
	err := meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(client.Object))
		return nil
	})
	return objects, err
}
