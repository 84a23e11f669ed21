// Package providerconflict notices a provider that serves the same kinds as one of ours. clusterctl installs both
// without complaint, and each would then act on every object.
package providerconflict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// Provider is one beside which ours reconciles nothing. It counts as installed while its Deployment exists,
// even scaled to zero. The manager needs to list and watch Deployments.
type Provider struct {
	// Type and Name are what clusterctl knows it by, such as bootstrap and kubeadm.
	Type, Name string
	// DeploymentName is the name in its components. Cluster API Operator keeps that, and labels the
	// Deployment by whichever name the user has given the provider.
	DeploymentName string
	// Title is what messages call it.
	Title string
	// Ours names our provider, and is part of the name of its Deployment.
	Ours string
}

// runsIn reports whether a Deployment is the provider's. Ours may have been installed under its name.
func (p Provider) runsIn(deployment client.Object) bool {
	name := deployment.GetName()
	labelled := deployment.GetLabels()[clusterv1.ProviderNameLabel] == p.Type+"-"+p.Name
	return strings.HasSuffix(name, p.DeploymentName) || labelled && !strings.Contains(name, p.Ours)
}

// Deployment is the kind to watch.
func Deployment() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"}}
}

// Cache makes a cache hold the Deployments of providers and no other, whichever namespace it watches otherwise.
func Cache(options *cache.Options) {
	if options.ByObject == nil {
		options.ByObject = map[client.Object]cache.ByObject{}
	}
	var providers client.ListOptions
	client.HasLabels{clusterv1.ProviderNameLabel}.ApplyToList(&providers)
	only := cache.ByObject{Label: providers.LabelSelector}
	if len(options.DefaultNamespaces) > 0 { // Naming namespaces makes each read of the cache look up the kind.
		only.Namespaces = map[string]cache.Config{cache.AllNamespaces: {}}
	}
	options.ByObject[Deployment()] = only
}

// FindConflict returns a message that says why nothing may be reconciled, or "" if the provider is not installed.
func (p Provider) FindConflict(ctx context.Context, c client.Reader) (string, error) {
	deployments := &metav1.PartialObjectMetadataList{}
	deployments.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("DeploymentList"))
	if err := c.List(ctx, deployments, client.UnsafeDisableDeepCopy); err != nil {
		return "", fmt.Errorf("looking for %s: %w", p.Title, err)
	}
	for i := range deployments.Items {
		if deployment := &deployments.Items[i]; p.runsIn(deployment) {
			return p.message(deployment), nil
		}
	}
	return "", nil
}

func (p Provider) message(deployment client.Object) string {
	name := cmp.Or(strings.TrimPrefix(deployment.GetLabels()[clusterv1.ProviderNameLabel], p.Type+"-"), p.Name)
	return fmt.Sprintf("%s reconciles nothing while %s is installed (Deployment %s): remove it with 'clusterctl delete --%s %s', without --include-crd, "+
		"or delete its provider object if Cluster API Operator has installed it",
		p.Ours, p.Title, client.ObjectKeyFromObject(deployment), p.Type, name)
}

// InstallationChanged passes the creation and the deletion of the Deployment, and logs them.
func (p Provider) InstallationChanged(log logr.Logger) predicate.Predicate {
	logChange := func(deployment client.Object, was, is bool) bool {
		if is && !was {
			log.Error(errors.New(p.message(deployment)), "A conflicting provider is installed")
		} else if was && !is {
			log.Info("The conflicting provider has been removed", "Deployment", klog.KObj(deployment))
		}
		return was != is
	}
	return predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return logChange(e.Object, false, p.runsIn(e.Object)) },
		DeleteFunc: func(e event.DeleteEvent) bool { return logChange(e.Object, p.runsIn(e.Object), false) },
		UpdateFunc: func(e event.UpdateEvent) bool {
			return logChange(e.ObjectNew, p.runsIn(e.ObjectOld), p.runsIn(e.ObjectNew))
		},
	}
}
