// Command infrastructure is the manager of werft-hetzner, the Cluster API provider for Hetzner.
package main

import (
	"context"
	"errors"
	"os"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/werft-capi/werft/infrastructure/internal/provider"
	"github.com/werft-capi/werft/internal/manager"
)

//go:generate controller-gen object crd paths=./api/... output:crd:dir=config/crd
//go:generate controller-gen rbac:roleName=manager webhook paths=./... output:rbac:dir=config/rbac output:webhook:dir=config/webhook

// The metrics endpoint checks its callers with these.
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

func main() {
	var options provider.Options
	options.Cloud.Endpoint = strings.TrimSpace(os.Getenv("HCLOUD_ENDPOINT"))
	manager.Main(manager.Provider{
		Name:      provider.Name,
		Scheme:    provider.Scheme(),
		AddFlags:  options.AddFlags,
		Configure: options.Configure,
		Setup: func(ctx context.Context, mgr ctrl.Manager, shared manager.Options) error {
			return errors.Join(options.Setup(ctx, mgr, shared), provider.SetupWebhooks(mgr))
		},
	})
}
