// Package machine reconciles HCloudMachines: it orders, observes and deletes cloud servers.
package machine

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudmachines,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudmachines/status,verbs=patch

// Reconciler reconciles HCloudMachines.
type Reconciler struct {
	runner.Runner
	Projects access.Projects
	ImageURL install.Options

	Timing   Timing
	symptoms symptoms
}

// Timing holds the reconciler's own durations. A zero field has its default.
type Timing struct {
	// ShutdownGrace is how long a server gets to unmount its volumes before it is deleted.
	ShutdownGrace time.Duration
	// FirstStatusGrace is how long a new machine waits for its Machine and its bootstrap data before status says so.
	FirstStatusGrace time.Duration
	// SymptomDuration is how long a sign that an install has ended or failed must last before it counts.
	SymptomDuration time.Duration
}

func (t Timing) withDefaults() Timing {
	return Timing{
		ShutdownGrace:    cmp.Or(t.ShutdownGrace, 30*time.Second),
		FirstStatusGrace: cmp.Or(t.FirstStatusGrace, 30*time.Second),
		SymptomDuration:  cmp.Or(t.SymptomDuration, 2*time.Minute),
	}
}

// visit is what one pass knows about a machine. Each object but hcloud is nil if it is missing, and
// cluster and hetzner must not be changed.
type visit struct {
	*Reconciler
	hcloud  *infrav1.HCloudMachine
	machine *clusterv1.Machine
	cluster *clusterv1.Cluster
	hetzner *infrav1.HetznerCluster
	book    *record.Store
	project *access.Project
	ownerID string
}

// Reconcile does one pass.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	hcloudMachine, err := reconcile.Get(ctx, r.Client, req.Namespace, req.Name, &infrav1.HCloudMachine{})
	if hcloudMachine == nil {
		return ctrl.Result{}, err
	}
	v, err := r.gather(ctx, hcloudMachine)
	if err != nil {
		return ctrl.Result{}, err
	}
	if err := r.ReleaseInactive(ctx, v.cluster, hcloudMachine); err != nil {
		return pass.Result(err)
	}
	deleting := !hcloudMachine.DeletionTimestamp.IsZero()
	if v.controlPlane() {
		ctx = hcloud.WithPriority(ctx, hcloud.PriorityHigh)
	} else if deleting {
		ctx = hcloud.WithPriority(ctx, hcloud.PriorityMedium)
	}
	if !deleting && caph.Adopting(hcloudMachine) {
		return v.adoptFromCAPH(ctx)
	}
	return r.Run(ctx, v.cluster, hcloudMachine, pass.Step(func() error {
		v.book = record.NewStore(r.Client, hcloudMachine, infrav1.HCloudMachineFinalizer)
		if deleting {
			return pass.ReportDeleting(hcloudMachine, v.remove(ctx))
		}
		server, err := v.ensure(ctx)
		if grace := v.grace(err); grace > 0 {
			return pass.Again(grace)
		}
		return errors.Join(
			pass.Report(hcloudMachine, infrav1.ServerReadyCondition, err),
			v.keep(ctx, server),
			reconcile.SetReady(hcloudMachine, infrav1.ServerReadyCondition),
		)
	}))
}

func (r *Reconciler) gather(ctx context.Context, hcloudMachine *infrav1.HCloudMachine) (v *visit, err error) {
	c := r.Client
	v = &visit{Reconciler: r, hcloud: hcloudMachine}
	if v.machine, err = lookup.Machine(ctx, c, hcloudMachine); err != nil {
		return nil, err
	}
	if v.cluster, err = lookup.Cluster(ctx, c, hcloudMachine); err != nil {
		return nil, err
	}
	// The record still leads to the credentials when the Cluster is gone.
	if name := record.Of(hcloudMachine).HetznerCluster; name != "" {
		v.hetzner, err = reconcile.GetShared(ctx, c, hcloudMachine.Namespace, name, &infrav1.HetznerCluster{})
	}
	if v.hetzner == nil && err == nil {
		v.hetzner, err = lookup.HetznerCluster(ctx, c, v.cluster)
	}
	return v, err
}

// ensure takes the machine towards a running server. It returns the server if there is one, also
// alongside an error.
func (v *visit) ensure(ctx context.Context) (*hcloud.Server, error) {
	if v.machine == nil {
		return nil, reconcile.Waitf(infrav1.WaitingForMachineReason, "no Machine has this HCloudMachine as its infrastructureRef yet")
	}
	if err := v.open(ctx); err != nil {
		return nil, err
	}
	server, err := v.find(ctx)
	switch {
	case err != nil:
		return nil, err
	case server == nil && v.provisioned():
		return nil, v.mourn(ctx)
	case server == nil:
		err := v.order(ctx)
		if _, accepted := pass.Accepted(err); !accepted {
			return nil, err
		}
		return v.findByLabels(), v.starting()
	}

	if err := v.claim(ctx); err != nil {
		return nil, err
	}
	if !v.provisioned() {
		if err := v.start(ctx, server); err != nil {
			return server, err
		}
	}
	if err := reconcile.Patch(ctx, v.Client, v.hcloud, func(m *infrav1.HCloudMachine) { m.Spec.ProviderID = infrav1.CloudProviderID(server.ID) }); err != nil {
		return server, err
	}
	v.hcloud.Status.Initialization.Provisioned = new(true)
	if since := silentSince(v.machine); since != nil {
		// The server may be gone or off. One read tells, minutes before the next full one would.
		_ = v.project.Servers().ReadSince(server, since.Time) // Its outcome wakes the machine.
	}
	return server, running(server)
}

// silentSince returns when a Machine's Node stopped reporting, or nil.
func silentSince(machine *clusterv1.Machine) *metav1.Time {
	if !machine.Status.NodeRef.IsDefined() || !conditions.IsUnknown(machine, clusterv1.MachineNodeReadyCondition) {
		return nil
	}
	return conditions.GetLastTransitionTime(machine, clusterv1.MachineNodeReadyCondition)
}

// providerID is also read from the Machine, in case a re-apply has stripped it here.
func (v *visit) providerID() string {
	if v.machine == nil {
		return v.hcloud.Spec.ProviderID
	}
	return cmp.Or(v.hcloud.Spec.ProviderID, v.machine.Spec.ProviderID)
}

// provisioned reports whether the server has ever run. From then on it is never created or started
// again, whatever becomes of status.
func (v *visit) provisioned() bool {
	return v.providerID() != "" || v.hcloud.Status.Initialization.Done()
}

func (v *visit) controlPlane() bool {
	_, is := v.hcloud.Labels[clusterv1.MachineControlPlaneLabel]
	if v.machine != nil && !is {
		_, is = v.machine.Labels[clusterv1.MachineControlPlaneLabel]
	}
	return is
}

func (v *visit) client() client.Client { return v.Client }
