package controller

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// upstreamLabels are on the Deployment of Cluster API's own bootstrap provider.
// clusterctl installs both providers without complaint, and two controllers on
// one config would each give it a token.
var upstreamLabels = map[string]string{clusterv1.ProviderNameLabel: "bootstrap-kubeadm"}

func deploymentMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"}}
}

func upstreamMessage(deployment client.Object) string {
	return fmt.Sprintf("werft-kubeadm reconciles nothing while Cluster API's kubeadm bootstrap provider is installed (Deployment %s): "+
		"remove it with 'clusterctl delete --bootstrap kubeadm', without --include-crd", client.ObjectKeyFromObject(deployment))
}

// yieldToUpstream speaks through an event, because the status is upstream's to write.
func (r *Reconciler) yieldToUpstream(ctx context.Context, p *pass) (bool, error) {
	deployments := &metav1.PartialObjectMetadataList{}
	deployments.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("DeploymentList"))
	if err := r.Client.List(ctx, deployments, client.MatchingLabels(upstreamLabels)); err != nil {
		return false, fmt.Errorf("looking for upstream's bootstrap provider: %w", err)
	}
	installed := len(deployments.Items) > 0
	if installed && !p.memo.toldAboutUpstream {
		r.Recorder.Eventf(p.config, nil, corev1.EventTypeWarning, eventUpstreamInstalled, eventAction, "%s", upstreamMessage(&deployments.Items[0]))
	}
	p.memo.toldAboutUpstream = installed
	return installed, nil
}
