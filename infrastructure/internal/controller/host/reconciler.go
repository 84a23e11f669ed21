// Package host reconciles HetznerBareMetalHosts. A host moves through the table of states in states.go.
package host

import (
	"context"
	"sync"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// No host is ever deleted. OwnerReferencesPermissionEnforcement asks for that right to take CAPH's owner reference off.
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalhosts,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalhosts/status,verbs=patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machines,verbs=patch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update

// Reconciler provisions and releases hosts.
type Reconciler struct {
	runner.Runner
	Secrets *credentials.Store
	Robot   *robot.Accounts
	install.Options

	// serverReads holds a serverRead for each server's number.
	serverReads sync.Map
}

func (r *Reconciler) slowPoll() time.Duration { return r.SlowPoll() }

// Reconcile takes one step with a host.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	host, err := reconcile.Get(ctx, r.APIReader, request.Namespace, request.Name, &infrav1.HetznerBareMetalHost{})
	if host == nil {
		return ctrl.Result{}, err
	}
	v, err := r.open(ctx, host)
	if err != nil {
		return ctrl.Result{}, err
	}
	if v.adopting() {
		// Adoption touches no server and goes on while paused, so that it can be checked before unpausing.
		if selected, err := r.Selects(ctx, host); err != nil || !selected {
			return ctrl.Result{}, err
		}
		return r.RunAlways(ctx, host, pass.Step(func() error { return v.adoptFromCAPH(ctx) }))
	}
	switch awaited, err := v.awaitedByMove(ctx); {
	case err != nil:
		return ctrl.Result{}, err
	case awaited:
		return r.Run(ctx, nil, host, pass.Step(func() error { return v.report(v.stepDuringMove(ctx)) }))
	}
	return r.Run(ctx, v.cluster, host, pass.Step(func() error { return v.report(v.step(ctx)) }))
}
