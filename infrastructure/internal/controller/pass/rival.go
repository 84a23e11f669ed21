package pass

import (
	"context"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/werft-capi/werft/internal/rival"
)

// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=list;watch

// CAPH serves the same kinds. While it is installed, the gate selects nothing.
var CAPH = rival.Provider{Type: "infrastructure", Name: "hetzner", DeploymentName: "caph-controller-manager", Title: "CAPH", Ours: "werft-hetzner"}

// WatchCAPH has a controller catch up once CAPH is gone. It wakes what toRequests returns for each object
// of list's kind, or if that is nil, those objects.
func (g Gate) WatchCAPH(b *builder.Builder, list client.ObjectList, toRequests handler.MapFunc) *builder.Builder {
	all := func(ctx context.Context, _ client.Object) []ctrl.Request {
		if toRequests == nil {
			return g.Requests(ctx, list)
		}
		var requests []ctrl.Request
		g.each(ctx, list, func(obj client.Object) { requests = append(requests, toRequests(ctx, obj)...) })
		return requests
	}
	return b.WatchesMetadata(rival.Deployment(), handler.EnqueueRequestsFromMapFunc(all), builder.WithPredicates(CAPH.ComesOrGoes(logr.Discard())))
}
