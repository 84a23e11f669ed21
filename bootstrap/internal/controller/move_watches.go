package controller

import (
	"context"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/secret"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/werft-capi/werft/internal/secretcache"
)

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

// secretsOfCluster wakes a Cluster's certificates. If its class is in another
// namespace, any Secret of the Cluster's own may be named there.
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
	kind := secretcache.MetadataList()
	secrets, _ := r.list(ctx, kind, client.InNamespace(namespace)) // The cache fails only while the manager stops.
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
