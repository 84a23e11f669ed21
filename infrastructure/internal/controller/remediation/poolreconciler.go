package remediation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machines,verbs=patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machinehealthchecks,verbs=list

// debounce lets the events of many Machines share one pass over them all.
const debounce = time.Second

// PoolReconciler keeps MachineHealthChecks off the Machines that share a fault, with Cluster API's skip-remediation
// annotation. A health check without a remediation template would have them replaced without asking the provider.
// One with a template stops at the first Machine that has a remediation, and so would not get to one whose server
// is gone.
type PoolReconciler struct {
	runner.Runner
}

// Reconcile does one pass over the Machines of a HetznerCluster.
func (r *PoolReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	hetzner, err := reconcile.Get(ctx, r.Client, req.Namespace, req.Name, &infrav1.HetznerCluster{})
	if hetzner == nil {
		return ctrl.Result{}, err
	}
	cluster, err := lookup.Cluster(ctx, r.Client, hetzner)
	if cluster == nil {
		return ctrl.Result{}, err
	}
	if active, err := r.Active(ctx, cluster, hetzner); !active {
		return ctrl.Result{}, err
	}
	faults, outcome := r.reconcileMachines(ctx, client.ObjectKeyFromObject(cluster))
	// Such a HetznerCluster's status is not ours to write, or not yet.
	if annotations.IsExternallyManaged(hetzner) || (caph.Adopting(hetzner) && !conditions.Has(hetzner, infrav1.AdoptedCondition)) {
		return pass.Result(outcome)
	}
	return r.RunAlways(ctx, hetzner, pass.Step(func() error {
		if len(faults) > 0 {
			return errors.Join(outcome, pass.Report(hetzner, infrav1.RemediationAllowedCondition, errors.Join(faults...)))
		}
		if _, failure := reconcile.Split(outcome); failure == nil {
			conditions.Delete(hetzner, infrav1.RemediationAllowedCondition)
		}
		return outcome
	}))
}

// reconcileMachines returns the faults for which Machines are held back, apart from the outcome.
func (r *PoolReconciler) reconcileMachines(ctx context.Context, cluster client.ObjectKey) (faults []error, outcome error) {
	machines, err := listMachines(ctx, r.Client, cluster)
	if err != nil {
		return nil, err
	}
	suspects := slices.DeleteFunc(slices.Clone(machines), func(m clusterv1.Machine) bool { return !nodeDown(&m) && !heldBack(&m) })
	if len(suspects) == 0 {
		return nil, nil
	}
	health, err := readHealth(ctx, r.Client, cluster, machines)
	if err != nil {
		return nil, err
	}
	var timeouts map[string]time.Duration
	if slices.ContainsFunc(suspects, func(m clusterv1.Machine) bool { return heldBack(&m) || health.sharedFault(&m) != nil }) {
		if timeouts, err = r.directTimeouts(ctx, cluster); err != nil {
			return nil, err
		}
		outcome = pass.Again(spread) // MachineHealthChecks are not watched.
	}
	// The order of a list changes, and a condition's message must not.
	slices.SortFunc(suspects, func(a, b clusterv1.Machine) int { return strings.Compare(a.Name, b.Name) })
	for i := range suspects {
		machine := suspects[i].DeepCopy()
		fault := health.sharedFault(machine)
		timeout, direct := timeouts[machine.Name]
		outcome = errors.Join(outcome, r.reconcileMachine(ctx, machine, fault != nil, direct, timeout))
		if fault != nil && heldBack(machine) {
			faults = append(faults, fault)
		}
	}
	return faults, outcome
}

// reconcileMachine sets or removes the annotations. direct tells that a health check without a template selects the
// Machine, and timeout is that check's.
func (r *PoolReconciler) reconcileMachine(ctx context.Context, machine *clusterv1.Machine, fault, direct bool, timeout time.Duration) error {
	mark := func(value string) error {
		return reconcile.Patch(ctx, r.Client, machine, func(m *clusterv1.Machine) {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, infrav1.HeldBackAnnotation, value)
			if !annotations.HasSkipRemediation(m) {
				metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.MachineSkipRemediationAnnotation, "")
			}
		})
	}
	atRisk := !leaving(machine) && !conditions.IsTrue(machine, clusterv1.MachineNodeReadyCondition)
	switch {
	case !heldBack(machine):
		// With a template, the remediation comes first. It holds back by itself, and says so.
		judged := direct || conditions.IsFalse(machine, clusterv1.MachineHealthCheckSucceededCondition)
		if fault && atRisk && judged && !annotations.HasSkipRemediation(machine) { // That would be the user's.
			return mark("")
		}
		return nil
	case fault && atRisk:
		return mark("")
	case direct && atRisk:
		// The health check's timeout ran out during the fault, so the Machine gets it once more.
		end, err := time.Parse(time.RFC3339, machine.Annotations[infrav1.HeldBackAnnotation])
		if err != nil {
			end = time.Now().Add(timeout)
		}
		if left := time.Until(end); left > 0 {
			return errors.Join(mark(end.UTC().Format(time.RFC3339)), pass.Again(left))
		}
	}
	return reconcile.Patch(ctx, r.Client, machine, func(m *clusterv1.Machine) {
		delete(m.Annotations, infrav1.HeldBackAnnotation)
		delete(m.Annotations, clusterv1.MachineSkipRemediationAnnotation)
	})
}

func heldBack(machine *clusterv1.Machine) bool {
	return metav1.HasAnnotation(machine.ObjectMeta, infrav1.HeldBackAnnotation)
}

// directTimeouts returns, for each Machine that a health check without a remediation template selects, the longest
// time that such a check lets a Node be unhealthy.
func (r *PoolReconciler) directTimeouts(ctx context.Context, cluster client.ObjectKey) (map[string]time.Duration, error) {
	var checks clusterv1.MachineHealthCheckList
	if err := r.APIReader.List(ctx, &checks, client.InNamespace(cluster.Namespace)); err != nil {
		return nil, fmt.Errorf("listing MachineHealthChecks: %w", err)
	}
	direct := slices.DeleteFunc(checks.Items, func(check clusterv1.MachineHealthCheck) bool {
		return check.Spec.ClusterName != cluster.Name || check.Spec.Remediation.TemplateRef.IsDefined()
	})
	if len(direct) == 0 {
		return nil, nil
	}
	// The cache keeps only some of a Machine's labels.
	var machines metav1.PartialObjectMetadataList
	machines.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("MachineList"))
	if err := r.APIReader.List(ctx, &machines, client.InNamespace(cluster.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}); err != nil {
		return nil, fmt.Errorf("listing the labels of Machines: %w", err)
	}
	timeouts := map[string]time.Duration{}
	for _, check := range direct {
		selector, err := metav1.LabelSelectorAsSelector(&check.Spec.Selector)
		if err != nil {
			continue // Cluster API cannot use it either.
		}
		var longest time.Duration
		for _, condition := range check.Spec.Checks.UnhealthyNodeConditions {
			longest = max(longest, time.Duration(ptr.Deref(condition.TimeoutSeconds, 0))*time.Second)
		}
		for _, machine := range machines.Items {
			if selector.Matches(labels.Set(machine.Labels)) {
				timeouts[machine.Name] = max(timeouts[machine.Name], longest, spread)
			}
		}
	}
	return timeouts, nil
}

// machineView is what the health of a pool depends on in a Machine.
type machineView struct {
	NodeDown, NodeReady, Unhealthy, Leaving, HeldBack, Skipped bool
}

func viewOf(machine *clusterv1.Machine) machineView {
	return machineView{
		NodeDown: nodeDown(machine), NodeReady: conditions.IsTrue(machine, clusterv1.MachineNodeReadyCondition),
		Unhealthy: conditions.IsFalse(machine, clusterv1.MachineHealthCheckSucceededCondition),
		Leaving:   leaving(machine), HeldBack: heldBack(machine), Skipped: annotations.HasSkipRemediation(machine),
	}
}

// SetupWithManager starts the controller.
func (r *PoolReconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	wake := func(ctx context.Context, machine client.Object, queue reconcile.Queue) {
		for _, request := range r.ToHetznerCluster(ctx, machine) {
			queue.AddAfter(request, debounce)
		}
	}
	return r.NewController(mgr, controller.Options{}, &infrav1.HetznerCluster{}, &infrav1.HetznerClusterList{}).
		Named("hetznercluster-remediation").
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.ToHetznerCluster), runner.ClusterChanged()).
		Watches(&clusterv1.Machine{}, handler.Funcs{
			CreateFunc: func(ctx context.Context, e event.CreateEvent, queue reconcile.Queue) { wake(ctx, e.Object, queue) },
			UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue reconcile.Queue) { wake(ctx, e.ObjectNew, queue) },
			DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue reconcile.Queue) { wake(ctx, e.Object, queue) },
		}, reconcile.Changed(viewOf)).
		Complete(ctx, r)
}
