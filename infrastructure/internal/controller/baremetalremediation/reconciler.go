// Package baremetalremediation reconciles HetznerBareMetalRemediations. It asks for reboots by annotating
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

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/controller/remediation"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalremediations,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalremediations/status,verbs=patch

// Reconciler cures hosts by rebooting them.
type Reconciler struct {
	runner.Runner
}

// Reconcile does one pass.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	request, err := reconcile.Get(ctx, r.Client, req.Namespace, req.Name, &infrav1.HetznerBareMetalRemediation{})
	if request == nil || !request.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, err
	}
	owner, err := lookup.Machine(ctx, r.Client, request)
	if owner == nil {
		return ctrl.Result{}, err
	}
	gate, selected, err := r.InShardOf(ctx, owner)
	if !selected {
		return ctrl.Result{}, err
	}
	cluster, err := lookup.Cluster(ctx, r.Client, owner)
	if err != nil {
		return ctrl.Result{}, err
	}
	p := &patient{client: r.Client, owner: owner}
	if err := p.find(ctx); err != nil {
		return ctrl.Result{}, err
	}
	course := remediation.Course{Client: r.Client, Live: r.APIReader, Recorder: r.Recorder, Request: request, Status: &request.Status, Machine: owner, Patient: p}
	if strategy := request.Spec.Strategy; strategy != nil {
		course.Strategy, p.retire = &strategy.RemediationStrategy, strategy.OnExhaustion == infrav1.RetireHost
	}
	if p.machine == nil {
		course.Missing = "HetznerBareMetalMachine"
	} else if course.InfraMachine = p.machine; p.host == nil && p.machine.Spec.ProviderID != "" {
		course.Missing = "HetznerBareMetalHost"
	}
	return gate.Run(ctx, cluster, request, pass.Step(func() error {
		return pass.Report(request, infrav1.RemediatedCondition, course.Run(ctx))
	}))
}

// SetupWithManager starts the controller. It needs lookup.ClusterIndex for its kind.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	requests := &infrav1.HetznerBareMetalRemediationList{}
	return r.NewController(mgr, controller.Options{}, &infrav1.HetznerBareMetalRemediation{}, requests).
		// A request is named as its Machine, which the host controller annotates when it gives up.
		Watches(&clusterv1.Machine{}, r.EnqueueSameName(&infrav1.HetznerBareMetalRemediation{})).
		Watches(&clusterv1.Cluster{}, r.EnqueueSameCluster(requests), runner.ClusterChanged()).
		Complete(ctx, r)
}

// patient is a host as a remediation.Patient.
type patient struct {
	client client.Client
	owner  *clusterv1.Machine
	retire bool

	// These are nil if they are missing.
	machine *infrav1.HetznerBareMetalMachine
	host    *infrav1.HetznerBareMetalHost
}

func (p *patient) find(ctx context.Context) (err error) {
	ref := p.owner.Spec.InfrastructureRef
	if ref.Kind != "HetznerBareMetalMachine" {
		return nil
	}
	if p.machine, err = reconcile.Get(ctx, p.client, p.owner.Namespace, ref.Name, &infrav1.HetznerBareMetalMachine{}); p.machine == nil {
		return err
	}
	hosts, err := pool.Read(ctx, p.client, client.InNamespace(p.owner.Namespace))
	if host := hosts.HostOf(p.machine); host != nil {
		p.host = reconcile.Copy(host)
	}
	return err
}

func (p *patient) Hopeless(context.Context) (string, error) {
	var record infrav1.HostRecord
	if p.host != nil {
		record, _ = p.host.Record() // The host's condition reports a damaged one.
	}
	switch {
	case record.State == infrav1.HostNeedsReview || (record.Review != nil && p.machine.Spec.ProviderID != ""):
		return "", reconcile.Waitf(infrav1.NeedsReviewReason, "host %s may be a live node: its condition Ready says what to do", p.host.Name).RetryAfter(time.Minute)
	case p.host == nil || p.machine.Spec.ProviderID == "":
		return "it has no provisioned host", nil
	case p.host.InMaintenance():
		return "its host is in maintenance mode", nil
	case record.State == infrav1.HostFailed:
		return "its host has failed", nil
	}
	return "", nil
}

func (p *patient) Rebootable(context.Context) error { return nil }

// Reboot gives each request a new value, by which one that is still under way moves on to a harder method.
func (p *patient) Reboot(ctx context.Context) (bool, error) {
	err := p.annotate(ctx, infrav1.RebootAnnotation)
	return err == nil, err
}

// GiveUp retires only a host that ran and then failed. A bad template, which fails on every host, or an
// eviction must not empty the pool.
func (p *patient) GiveUp(ctx context.Context) error {
	if !p.retire || p.host == nil || p.machine.Spec.ProviderID == "" || p.host.InMaintenance() ||
		metav1.HasAnnotation(p.host.ObjectMeta, infrav1.PermanentErrorAnnotation) {
		return nil
	}
	if record, _ := p.host.Record(); annotations.HasRemediateMachine(p.owner) && record.State != infrav1.HostFailed {
		return nil
	}
	return p.annotate(ctx, infrav1.PermanentErrorAnnotation)
}

// annotate takes no lock, since a busy host changes often and the value depends on nothing in it.
func (p *patient) annotate(ctx context.Context, key string) error {
	before := reconcile.Copy(p.host)
	metav1.SetMetaDataAnnotation(&p.host.ObjectMeta, key, time.Now().UTC().Format(time.RFC3339Nano))
	return p.client.Patch(ctx, p.host, client.MergeFrom(before))
}
