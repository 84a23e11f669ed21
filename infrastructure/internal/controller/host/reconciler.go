// Package host reconciles HetznerBareMetalHosts. A host moves through the table of states in states.go.
package host

import (
	"cmp"
	"context"
	"sync"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/rescue"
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
	Options

	// serverReads holds a serverRead for each server's number.
	serverReads sync.Map
}

// Options are the manager's settings for hosts.
type Options struct {
	// Dial reaches SSH ports. Nil uses the network.
	Dial rescue.DialFunc
	// CommandDir holds the programs that imageURLCommand names.
	CommandDir string
	// PreProvisionCommand is the path of a program to run in the rescue system before each install.
	PreProvisionCommand string
	// Registry is the login for oci:// images.
	Registry installimage.Registry
	// Poll is how often a busy host is looked at.
	Poll time.Duration
	// InstallTimeout bounds the download and the install together.
	InstallTimeout time.Duration
	// RebootTimeout is how long each way of rebooting gets before the next is tried.
	RebootTimeout time.Duration
}

// WithDefaults fills in what is not set. The times suit real servers, whose firmware takes minutes to start.
func (o Options) WithDefaults() Options {
	o.CommandDir = cmp.Or(o.CommandDir, "/shared")
	o.Poll = cmp.Or(o.Poll, 5*time.Second)
	o.InstallTimeout = cmp.Or(o.InstallTimeout, time.Hour)
	o.RebootTimeout = cmp.Or(o.RebootTimeout, 10*time.Minute)
	return o
}

// slowPoll is for what costs a Robot request each time, or waits for a person.
func (o Options) slowPoll() time.Duration { return 12 * o.Poll }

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
