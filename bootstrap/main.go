// Command bootstrap is werft-kubeadm, a kubeadm bootstrap provider for Cluster API.
package main

import (
	"context"

	"github.com/spf13/pflag"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/cluster-api/feature"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/werft-capi/werft/bootstrap/internal/controller"
	"github.com/werft-capi/werft/internal/manager"
)

// The CRDs and the webhook rules come from the upstream packages that implement them.
//go:generate controller-gen crd paths=sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/... output:crd:dir=config/crd/bases
//go:generate controller-gen webhook paths=sigs.k8s.io/cluster-api/bootstrap/kubeadm/webhooks/admission output:webhook:dir=config/webhook
//go:generate controller-gen rbac:roleName=manager paths=./... output:rbac:dir=config/rbac

// The diagnostics endpoint checks its callers.
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

func main() {
	settings := controller.DefaultSettings()
	manager.Main(manager.Provider{
		Name:   controller.ProviderName,
		Scheme: controller.NewScheme(),
		AddFlags: func(fs *pflag.FlagSet) {
			fs.DurationVar(&settings.TokenTTL, "bootstrap-token-ttl", settings.TokenTTL,
				"How long a bootstrap token stays valid after it was last extended.")
			fs.DurationVar(&settings.JoinWarningAfter, "join-warning-after", settings.JoinWarningAfter,
				"How long a started server may go without a Node before an event reports it. 0 turns the event off.")
			fs.IntVar(&settings.Concurrency, "kubeadmconfig-concurrency", settings.Concurrency,
				"KubeadmConfigs that are reconciled at once.")
			fs.StringSliceVar(&settings.SkipCRDMigrationPhases, "skip-crd-migration-phases", nil,
				"Phases of CRD migration to leave out: StorageVersionMigration, CleanupManagedFields.")
			feature.MutableGates.AddFlag(fs)
		},
		Configure: func(options *ctrl.Options) {
			options.Controller.UsePriorityQueue = ptr.To(feature.Gates.Enabled(feature.PriorityQueue))
			controller.TrimCache(&options.Cache)
		},
		Setup: func(ctx context.Context, mgr ctrl.Manager, common manager.Options) error {
			return controller.Setup(ctx, mgr, common, settings)
		},
	})
}
