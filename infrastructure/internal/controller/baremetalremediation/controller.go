// Package baremetalremediation remediates unhealthy hosts. It requests reboots by annotating
// the host, and the host controller carries them out.
package baremetalremediation

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/infrastructure/internal/remediation"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalremediations,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalremediations/status,verbs=patch

// Reconciler reconciles HetznerBareMetalRemediations.
type Reconciler struct {
	runner.Runner
}

// Reconcile takes the next step of a remediation.
func (r *Reconciler) Reconcile(ctx context.Context, request *infrav1.HetznerBareMetalRemediation) (ctrl.Result, error) {
	rem, err := remediation.New(ctx, r.Runner, request, &request.Status)
	if rem == nil {
		return ctrl.Result{}, err
	}
	target := &hostTarget{runner: r.Runner, owner: rem.Machine}
	if err := target.find(ctx); err != nil {
		return ctrl.Result{}, err
	}
	rem.Target = target
	if strategy := request.Spec.Strategy; strategy != nil {
		rem.Strategy, target.retire = strategy.RemediationStrategy, strategy.OnExhaustion == infrav1.RetireHost
	}
	if target.machine == nil {
		rem.MissingKind = "HetznerBareMetalMachine"
	} else if rem.InfraMachine = target.machine; target.host == nil && target.machine.Spec.ProviderID != "" {
		rem.MissingKind = "HetznerBareMetalHost"
	}
	return rem.Run(ctx)
}

// SetupWithManager starts the controller. It needs lookup.ClusterIndex for its kind.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	requests := &infrav1.HetznerBareMetalRemediationList{}
	return r.NewController(mgr, controller.Options{}, &infrav1.HetznerBareMetalRemediation{}, requests).
		// A request is named as its Machine, which the host controller annotates when it gives up.
		Watches(&clusterv1.Machine{}, r.EnqueueSameName(&infrav1.HetznerBareMetalRemediation{})).
		Watches(&clusterv1.Cluster{}, r.EnqueueSameCluster(requests), runner.ClusterChanged()).
		Complete(ctx, ctrlreconcile.AsReconciler(r.Client, r))
}

// hostTarget is the remediation.Target of a bare-metal machine.
type hostTarget struct {
	runner runner.Runner
	owner  *clusterv1.Machine
	retire bool

	// These are nil if they are missing.
	machine *infrav1.HetznerBareMetalMachine
	host    *infrav1.HetznerBareMetalHost
}

func (t *hostTarget) find(ctx context.Context) (err error) {
	ref := t.owner.Spec.InfrastructureRef
	if ref.Kind != "HetznerBareMetalMachine" {
		return nil
	}
	if t.machine, err = reconcile.Get(ctx, t.runner.Client, t.owner.Namespace, ref.Name, &infrav1.HetznerBareMetalMachine{}); t.machine == nil {
		return err
	}
	hosts, err := pool.Read(ctx, t.runner.Client, client.InNamespace(t.owner.Namespace))
	if host := hosts.HostOf(t.machine); host != nil {
		t.host = reconcile.Copy(host)
	}
	return err
}

func (t *hostTarget) Unrecoverable(context.Context) (string, error) {
	var record infrav1.HostRecord
	if t.host != nil {
		record, _ = t.host.Record() // The host's condition reports a damaged one.
	}
	switch {
	case record.State == infrav1.HostNeedsReview || (record.Review != nil && t.machine.Spec.ProviderID != ""):
		return "", reconcile.Waitf(infrav1.NeedsReviewReason, "host %s may be a live node: its condition Ready says what to do", t.host.Name).RetryAfter(time.Minute)
	case t.host == nil || t.machine.Spec.ProviderID == "":
		return "it has no provisioned host", nil
	case t.host.InMaintenance():
		return "its host is in maintenance mode", nil
	case record.State == infrav1.HostFailed:
		return "its host has failed", nil
	}
	return "", nil
}

func (t *hostTarget) CheckRebootable() error { return nil }

// Reboot gives the annotation a new value each time, which makes a reboot that is still under way use a harder method.
func (t *hostTarget) Reboot(ctx context.Context) (bool, error) {
	err := t.annotate(ctx, infrav1.RebootAnnotation)
	return err == nil, err
}

// BeforeReplacement retires only a host that ran and then failed. A bad template, which fails on every host, or an
// eviction must not empty the pool.
func (t *hostTarget) BeforeReplacement(ctx context.Context) error {
	if !t.retire || t.host == nil || t.machine.Spec.ProviderID == "" || t.host.InMaintenance() ||
		metav1.HasAnnotation(t.host.ObjectMeta, infrav1.PermanentErrorAnnotation) {
		return nil
	}
	if record, _ := t.host.Record(); annotations.HasRemediateMachine(t.owner) && record.State != infrav1.HostFailed {
		return nil
	}
	return t.annotate(ctx, infrav1.PermanentErrorAnnotation)
}

// annotate sets an annotation on the host to the present time.
func (t *hostTarget) annotate(ctx context.Context, key string) error {
	if err := remediation.Annotate(ctx, t.runner.Client, t.host, key, t.runner.Clock.Now().UTC().Format(time.RFC3339Nano)); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Annotated the host", "HetznerBareMetalHost", client.ObjectKeyFromObject(t.host), "annotation", key)
	return nil
}
