// Package rival notices a provider that serves the same kinds as one of ours. clusterctl installs both
// without complaint, and each would then act on every object.
package rival

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// Provider is one that ours yields to. It counts as installed while its Deployment exists, even scaled to
// zero. The manager needs to list and watch Deployments.
type Provider struct {
	// Type and Name are what clusterctl knows it by, such as bootstrap and kubeadm.
	Type, Name string
	// Title is what messages call it.
	Title string
	// Ours names the provider that yields.
	Ours string
}

// Labels are on the provider's Deployment.
func (p Provider) Labels() map[string]string {
	return map[string]string{clusterv1.ProviderNameLabel: p.Type + "-" + p.Name}
}

// Deployment is the kind to watch.
func Deployment() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"}}
}

// Cache makes a cache hold the provider's Deployment and no other, whichever namespace it watches otherwise.
func (p Provider) Cache(options *cache.Options) {
	if options.ByObject == nil {
		options.ByObject = map[client.Object]cache.ByObject{}
	}
	only := cache.ByObject{Label: labels.SelectorFromSet(p.Labels())}
	if len(options.DefaultNamespaces) > 0 { // Naming namespaces makes each read of the cache look up the kind.
		only.Namespaces = map[string]cache.Config{cache.AllNamespaces: {}}
	}
	options.ByObject[Deployment()] = only
}

// Objection says why nothing may be reconciled, or returns nothing if the provider is not installed.
func (p Provider) Objection(ctx context.Context, c client.Reader) (string, error) {
	deployments := &metav1.PartialObjectMetadataList{}
	deployments.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("DeploymentList"))
	if err := c.List(ctx, deployments, client.MatchingLabels(p.Labels())); err != nil {
		return "", fmt.Errorf("looking for %s: %w", p.Title, err)
	}
	if len(deployments.Items) == 0 {
		return "", nil
	}
	return p.message(&deployments.Items[0]), nil
}

func (p Provider) message(deployment client.Object) string {
	return fmt.Sprintf("%s reconciles nothing while %s is installed (Deployment %s): remove it with 'clusterctl delete --%s %s', without --include-crd",
		p.Ours, p.Title, client.ObjectKeyFromObject(deployment), p.Type, p.Name)
}

// ComesOrGoes passes the creation and the deletion of the Deployment, and logs them.
func (p Provider) ComesOrGoes(log logr.Logger) predicate.Predicate {
	return predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool {
			log.Error(nil, p.message(e.Object))
			return true
		},
		DeleteFunc: func(e event.DeleteEvent) bool {
			log.Info(p.Title+" has been removed", "Deployment", client.ObjectKeyFromObject(e.Object))
			return true
		},
		UpdateFunc: func(event.UpdateEvent) bool { return false },
	}
}
