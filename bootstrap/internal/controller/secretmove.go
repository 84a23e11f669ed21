package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/providerconflict"
	"github.com/werft-capi/werft/internal/reconcile"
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

// setupSecretMove starts the controller with mgr, which must already have the index bySecret of KubeadmConfigs.
func setupSecretMove(ctx context.Context, mgr ctrl.Manager, run reconcile.Runner) (err error) {
	r := &secretMoveReconciler{
		cache:   mgr.GetCache(),
		secrets: move.Secrets{Client: run.Client, APIReader: run.APIReader, Recorder: run.Recorder, Provider: ProviderName, Clock: run.Clock},
		pending: []referrerKind{
			{object: &controlplanev1.KubeadmControlPlane{}, list: &controlplanev1.KubeadmControlPlaneList{}, crd: controlPlaneCRD},
			{object: &controlplanev1.KubeadmControlPlaneTemplate{}, list: &controlplanev1.KubeadmControlPlaneTemplateList{}, crd: controlPlaneTemplateCRD, inClass: true},
		},
	}
	all := handler.EnqueueRequestsFromMapFunc(r.allSecrets)
	r.controller, err = reconcile.NewControllerManagedBy(mgr, controller.Options{MaxConcurrentReconciles: 1}).Named("secretmove").
		For(secretcache.Metadata(), builder.OnlyMetadata).
		WatchesMetadata(secretcache.Metadata(), handler.EnqueueRequestsFromMapFunc(r.secrets.RequestOriginal)).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.secretsOfCluster), reconcile.Changed(classNamespace)).
		WatchesMetadata(providerconflict.Deployment(), all, upstreamProvider.InstallationChanged(logr.Discard())).
		WatchesMetadata(crdMetadata(), all, predicate.NewPredicateFuncs(isControlPlaneCRD)).
		Build(ctx, r)
	if err != nil {
		return err
	}
	return errors.Join(
		r.watch(referrerKind{object: &bootstrapv1.KubeadmConfig{}, list: &bootstrapv1.KubeadmConfigList{}}),
		r.indexAndWatch(ctx, referrerKind{object: &bootstrapv1.KubeadmConfigTemplate{}, list: &bootstrapv1.KubeadmConfigTemplateList{}, inClass: true}),
		r.indexAndWatch(ctx, referrerKind{object: &clusterv1.ClusterClass{}, list: &clusterv1.ClusterClassList{}, inClass: true}),
	)
}

// Reconcile labels or copies a Secret if it is needed. One that does not exist may be created from its copy.
func (r *secretMoveReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	kinds, err := r.kinds(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	if conflict, err := upstreamProvider.FindConflict(ctx, r.cache); conflict != "" || err != nil {
		return ctrl.Result{}, err
	}
	found, err := reconcile.Get(ctx, r.cache, req.Namespace, req.Name, secretcache.Metadata())
	if err != nil {
		return ctrl.Result{}, err
	}
	if found == nil {
		return r.secrets.Reconcile(ctx, req.NamespacedName, nil, move.Unused)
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

// isReferenced reports whether an object in the Secret's namespace names it, or one in the namespace of a
// ClusterClass that a Cluster there uses.
func (r *secretMoveReconciler) isReferenced(ctx context.Context, kinds []referrerKind, key client.ObjectKey) (bool, error) {
	for _, kind := range kinds {
		namespace := key.Namespace
		if kind.inClass {
			namespace = metav1.NamespaceAll
		}
		referrers, err := reconcile.List[client.Object](ctx, r.cache, kind.list,
			client.InNamespace(namespace), client.MatchingFields{bySecret: key.Name}, client.UnsafeDisableDeepCopy)
		if err != nil {
			return false, fmt.Errorf("listing %T: %w", kind.list, err)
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
	clusters, err := reconcile.List[client.Object](ctx, r.cache, &clusterv1.ClusterList{}, append(options, client.UnsafeDisableDeepCopy)...)
	return slices.DeleteFunc(clusters, func(cluster client.Object) bool { return classNamespace(cluster) != namespace }), err
}

// kinds returns the kinds that name Secrets, and starts to watch those whose CRD has
// appeared. clusterctl installs the control plane provider after this one.
func (r *secretMoveReconciler) kinds(ctx context.Context) ([]referrerKind, error) {
	for i, kind := range slices.Backward(r.pending) {
		err := r.cache.Get(ctx, client.ObjectKey{Name: kind.crd}, crdMetadata(), client.UnsafeDisableDeepCopy)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err == nil {
			err = r.indexAndWatch(ctx, kind)
		}
		if err != nil {
			return nil, fmt.Errorf("watching %s: %w", kind.crd, err)
		}
		r.pending = slices.Delete(r.pending, i, i+1)
	}
	return r.watched, nil
}

func (r *secretMoveReconciler) indexAndWatch(ctx context.Context, kind referrerKind) error {
	if err := r.cache.IndexField(ctx, kind.object, bySecret, referencedSecrets); err != nil {
		return fmt.Errorf("indexing %T: %w", kind.object, err)
	}
	return r.watch(kind)
}

func (r *secretMoveReconciler) watch(kind referrerKind) error {
	r.watched = append(r.watched, kind)
	named := func(ctx context.Context, referrer client.Object) []ctrl.Request {
		names := referencedSecrets(referrer)
		requests := requestsIn(referrer.GetNamespace(), names)
		if kind.inClass && len(names) > 0 {
			clusters, _ := r.clustersWithClassIn(ctx, referrer.GetNamespace()) // The cache fails only while the manager stops.
			for _, cluster := range clusters {
				requests = append(requests, requestsIn(cluster.GetNamespace(), names)...)
			}
		}
		return requests
	}
	return r.controller.Watch(source.Kind(r.cache, kind.object, handler.EnqueueRequestsFromMapFunc(named)))
}

// secretsOfCluster returns a Cluster's certificates and kubeconfig. If its class is in another namespace, it
// returns all Secrets of the Cluster's namespace, since the class may name any of them.
func (r *secretMoveReconciler) secretsOfCluster(ctx context.Context, cluster client.Object) []ctrl.Request {
	if namespace := classNamespace(cluster); namespace != "" && namespace != cluster.GetNamespace() {
		return r.secretsIn(ctx, cluster.GetNamespace())
	}
	var requests []ctrl.Request
	for _, purpose := range clusterSecrets {
		requests = append(requests, request(cluster.GetNamespace(), secret.Name(cluster.GetName(), purpose)))
	}
	return requests
}

func (r *secretMoveReconciler) secretsIn(ctx context.Context, namespace string) []ctrl.Request {
	// The cache fails only while the manager stops.
	secrets, _ := reconcile.List[client.Object](ctx, r.cache, secretcache.MetadataList(), client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	var requests []ctrl.Request
	for _, found := range secrets {
		requests = append(append(requests, request(found.GetNamespace(), found.GetName())), r.secrets.RequestOriginal(ctx, found)...)
	}
	return requests
}

func (r *secretMoveReconciler) allSecrets(ctx context.Context, _ client.Object) []ctrl.Request {
	return r.secretsIn(ctx, metav1.NamespaceAll)
}

func requestsIn(namespace string, names []string) []ctrl.Request {
	requests := make([]ctrl.Request, len(names))
	for i, name := range names {
		requests[i] = request(namespace, name)
	}
	return requests
}

func crdMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"}}
}

func isControlPlaneCRD(crd client.Object) bool {
	return crd.GetName() == controlPlaneCRD || crd.GetName() == controlPlaneTemplateCRD
}
