package controller

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/statemetrics"
)

// census reports the configs as metrics. Ready only repeats dataCondition, without its reason.
func (r *Reconciler) census() prometheus.Collector {
	return statemetrics.Collector{
		Cache:   r.Client,
		Selects: func(_ context.Context, config client.Object) bool { return r.selects(config) },
		Kinds:   []statemetrics.Kind{statemetrics.Of[*bootstrapv1.KubeadmConfig](&bootstrapv1.KubeadmConfigList{}, nil, dataCondition, tokenCondition)},
	}
}
