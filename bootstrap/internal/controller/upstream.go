package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/werft-capi/werft/internal/providerconflict"
)

// upstreamProvider is Cluster API's own. Two controllers on one config would each give it a token.
var upstreamProvider = providerconflict.Provider{
	Type: "bootstrap", Name: "kubeadm", DeploymentName: "capi-kubeadm-bootstrap-controller-manager",
	Title: "Cluster API's kubeadm bootstrap provider", Ours: ProviderName,
}

// yieldToUpstream speaks through an event, because the status is upstream's to write.
func (r *Reconciler) yieldToUpstream(ctx context.Context, p *pass) (bool, error) {
	objection, err := upstreamProvider.Objection(ctx, r.Client)
	if err != nil {
		return false, err
	}
	installed := objection != ""
	if installed && !p.memo.toldAboutUpstream {
		r.Recorder.Eventf(p.config, nil, corev1.EventTypeWarning, eventUpstreamInstalled, eventAction, "%s", objection)
	}
	p.memo.toldAboutUpstream = installed
	return installed, nil
}
