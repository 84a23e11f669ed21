// Package replacement decides what becomes of Machines that cannot get a Node, because they have no server or host, or
// because their first boot has failed. It deletes those whose manifest has been corrected, and stops the
// replacement of the others once a failure repeats in their pool.
//
// Cluster API does neither. A KubeadmControlPlane rolls out only while all its Machines have a Node, a
// MachineDeployment removes an old Machine only once a new one is available, and a health check never gives up.
package replacement

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/egress"
	"github.com/werft-capi/werft/infrastructure/internal/firstboot"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/remediation"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters,verbs=patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machines,verbs=patch;delete

// skipValue tells the skip-remediation annotation of a Machine that is kept from one that a user has set.
const skipValue = infrav1.FailedBootAnnotation

var keptEvent = reconcile.Event{Reason: "FailureRepeated", Action: "Replace", Warning: true}

// Reconciler handles the Machines of HetznerClusters.
type Reconciler struct {
	runner.Runner
	Projects  access.Projects
	Workloads clustercache.ClusterCache

	debouncer runner.Debouncer
}

// scope is what one reconcile knows about a cluster. Its objects are the cache's, and must not be changed.
type scope struct {
	cluster  *clusterv1.Cluster
	hetzner  *infrav1.HetznerCluster
	machines []member
	gateway  egress.State
}

// interval is how often a cluster with a failed or outdated machine is checked, which costs no request. It is also
// the least time for which a Machine exists, and a failure shows, before the Machine is deleted.
func (r *Reconciler) interval() time.Duration { return r.Projects.Pool.Timing().RecheckInterval / 2 }

// Reconcile handles all Machines of a HetznerCluster.
func (r *Reconciler) Reconcile(ctx context.Context, hetzner *infrav1.HetznerCluster) (ctrl.Result, error) {
	cluster, err := lookup.Cluster(ctx, r.Client, hetzner)
	if cluster == nil || !cluster.DeletionTimestamp.IsZero() {
		r.debouncer.SetSize(ctrl.Request{NamespacedName: client.ObjectKeyFromObject(hetzner)}, 0)
		return ctrl.Result{}, err
	}
	if active, err := r.Active(ctx, cluster, hetzner); !active {
		return ctrl.Result{}, err
	}
	return reconcile.ToControllerResult(r.reconcileMachines(ctx, &scope{cluster: cluster, hetzner: hetzner}))
}

func (r *Reconciler) reconcileMachines(ctx context.Context, s *scope) (result reconcile.Result, _ error) {
	if err := r.observeAll(ctx, s); err != nil {
		return result, err
	}
	r.debouncer.SetSize(ctrl.Request{NamespacedName: client.ObjectKeyFromObject(s.hetzner)}, len(s.machines))
	// A failure is counted before its Machine may go.
	counts := readCounts(s.cluster).next(s.machines, r.Clock.Now())
	if err := counts.save(ctx, r.Client, s.cluster); err != nil {
		return result, err
	}
	var errs []error
	for _, m := range s.machines {
		verdict := counts.verdict(m)
		if !m.DeletionTimestamp.IsZero() || (verdict == firstboot.Undecided && m.outdated == "" && firstboot.VerdictOf(m.Machine) == verdict) {
			continue
		}
		result.RequeueAfter = r.interval()
		if !m.paused {
			errs = append(errs, r.reconcileMachine(remediation.LogMachine(ctx, m.Machine), s, m, verdict))
		}
	}
	return result, errors.Join(errs...)
}

func (r *Reconciler) reconcileMachine(ctx context.Context, s *scope, m member, verdict firstboot.Verdict) error {
	m.Machine = m.DeepCopy()
	if err := r.saveVerdict(ctx, m.Machine, verdict); err != nil {
		return err
	}
	why, since := m.outdated, m.CreationTimestamp.Time
	if why == "" && verdict == firstboot.Replace && m.failure.addressSuspect && !annotations.HasSkipRemediation(m.Machine) &&
		s.gateway.Fault(m.Machine, r.Clock.Now()) == nil {
		why, since = "its boot failed, and may succeed from another address", m.failure.time
	}
	if why == "" || r.Clock.Since(since) < r.interval() {
		return nil
	}
	return r.replace(ctx, s, m, why)
}

// saveVerdict annotates a Machine with its verdict, and keeps health checks off one that is kept.
func (r *Reconciler) saveVerdict(ctx context.Context, machine *clusterv1.Machine, verdict firstboot.Verdict) error {
	before := firstboot.VerdictOf(machine)
	err := reconcile.Patch(ctx, r.Client, machine, func(m *clusterv1.Machine) {
		const skip = clusterv1.MachineSkipRemediationAnnotation
		if verdict == firstboot.Undecided {
			delete(m.Annotations, infrav1.FailedBootAnnotation)
		} else {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, infrav1.FailedBootAnnotation, string(verdict))
		}
		if value, skipped := m.Annotations[skip]; verdict == firstboot.Keep && !skipped {
			m.Annotations[skip] = skipValue
		} else if verdict != firstboot.Keep && value == skipValue {
			delete(m.Annotations, skip)
		}
	})
	if err != nil || verdict == before {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Changed the verdict on a failed boot", "from", before, "to", verdict)
	if verdict == firstboot.Keep {
		keptEvent.Emit(r.Recorder, machine, "%s", firstboot.Outlook(machine))
	}
	return nil
}
