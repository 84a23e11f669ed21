// Command exp is werft-mesh, a Cluster API add-on that runs Headscale and connects the pod networks of clusters.
package main

import (
	"context"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/werft-capi/werft/exp/internal/controller"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/internal/reconcile"
)

//go:generate controller-gen object crd paths=./api/... output:crd:dir=config/crd
//go:generate controller-gen rbac:roleName=manager webhook paths=./... output:rbac:dir=config/rbac output:webhook:dir=config/webhook

// The diagnostics endpoint checks its callers.
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

func main() {
	settings := controller.Settings{Clock: clock.RealClock{}, DeleteTimeout: reconcile.DefaultDeleteTimeout}
	var concurrency int
	manager.Main(manager.Provider{
		Name:   controller.ProviderName,
		Scheme: controller.NewScheme(),
		AddFlags: func(fs *pflag.FlagSet) {
			fs.StringVar(&settings.AgentImage, "agent-image", "", "Image of the agent, which is also Headscale's sidecar.")
			fs.DurationVar(&settings.PollInterval, "poll-interval", 30*time.Second, "How often a settled object is compared with Headscale.")
			fs.IntVar(&concurrency, "concurrency", 10, "Objects of one kind that are reconciled at once.")
		},
		Configure: func(options *ctrl.Options) {
			options.Controller.MaxConcurrentReconciles = concurrency
			controller.TrimCache(&options.Cache)
		},
		Setup: func(ctx context.Context, mgr ctrl.Manager, common manager.Options) error {
			controller.SetupWebhook(mgr, common)
			return controller.Setup(ctx, mgr, common, settings)
		},
	})
}
