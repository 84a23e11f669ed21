// Package host reconciles HetznerBareMetalHosts. A host moves through the table of states in statemachine.go.
package host

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph/baremetal"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/firstboot"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/inuse"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/nodesetup"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

// No host is ever deleted. OwnerReferencesPermissionEnforcement asks for that right to take CAPH's owner reference off.
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalhosts,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalhosts/status,verbs=patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machines,verbs=patch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update

// Reconciler provisions and releases hosts.
type Reconciler struct {
	runner.Runner
	Secrets   *credentials.Store
	Robot     *robot.Accounts
	Options   install.Options
	NodeSetup nodesetup.Renderer

	serverCache  sync.Map
	renewalTurns sync.Mutex
}

// scope is what one reconcile has read.
type scope struct {
	hostrecord.Consumer
	host   *infrav1.HetznerBareMetalHost
	record *hostrecord.Store
	// checker compares the server with host and record.
	checker inuse.Checker
}

// Reconcile takes one step with a host. It reads the host from the API server, since an old record would repeat a reboot.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	host, err := reconcile.Get(ctx, r.APIReader, request.Namespace, request.Name, &infrav1.HetznerBareMetalHost{})
	if host == nil {
		return ctrl.Result{}, err
	}
	ctx = ctrl.LoggerInto(ctx, ctrl.LoggerFrom(ctx, "serverID", host.Spec.ServerID))
	record := hostrecord.NewStore(r.Runner.Runner, host)
	s := &scope{host: host, record: record, checker: inuse.Checker{Host: host, HostRecord: &record.HostRecord}}
	if s.Consumer, err = record.ReadConsumer(ctx); err != nil {
		return ctrl.Result{}, err
	}
	if baremetal.AdoptingHost(host, record) {
		// Adoption touches no server and goes on while paused, so that it can be checked before unpausing.
		if selected, err := r.Selects(ctx, host); err != nil || !selected {
			return ctrl.Result{}, err
		}
		return r.RunAlways(ctx, host, func(ctx context.Context) (reconcile.Result, error) {
			record.Edit(setBlockMove(""))
			return reconcile.Result{}, baremetal.AdoptHost(ctx, r.Recorder, host, record, s.Consumer)
		})
	}
	step := r.newStateMachine(s).step
	switch awaited, err := awaitedByMove(ctx, r.Runner.Runner, s); {
	case err != nil:
		return ctrl.Result{}, err
	case awaited:
		return r.Run(ctx, nil, host, withStatus(s, duringMove(r.Client, s.Consumer, step)))
	}
	return r.Run(ctx, s.Cluster, host, withStatus(s, step))
}

// withStatus returns a Step that runs step and derives the host's status from what it returns.
func withStatus(s *scope, step reconcile.Step) reconcile.Step {
	if s.host.DeletionTimestamp.IsZero() {
		step = reconcile.WithCondition(s.host, clusterv1.ReadyCondition, step)
	} else {
		step = reconcile.WithDeleting(s.host, step)
	}
	return func(ctx context.Context) (reconcile.Result, error) {
		result, err := step(ctx)
		if reconcile.IsStale(err) {
			return result, err // The record in memory may not have been saved.
		}
		if s.record.Claim == nil || s.record.Wiping() {
			conditions.Delete(s.host, infrav1.SSHKeyCurrentCondition)
			conditions.Delete(s.host, infrav1.CertificatesCurrentCondition)
		}
		if s.record.State == infrav1.HostProvisioned {
			s.host.Status.LastFailure = nil
		}
		if conditions.IsTrue(s.host, clusterv1.ReadyCondition) {
			setCondition(s.host, clusterv1.ReadyCondition, metav1.ConditionTrue, string(s.record.State), "")
		}
		return result, err
	}
}

func setCondition(host *infrav1.HetznerBareMetalHost, conditionType string, status metav1.ConditionStatus, reason, message string) {
	conditions.Set(host, metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: message})
}

// SetupWithManager starts the controller. A worker spends its time waiting on one host, so many are cheap.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, concurrency int) error {
	type machineView struct {
		Host       string
		Generation int64 // Deletion raises it too.
		Abandon    string
	}
	machineChanged := reconcile.Changed(func(m *infrav1.HetznerBareMetalMachine) machineView {
		return machineView{m.HostName(), m.Generation, m.Annotations[infrav1.AbandonAnnotation]}
	})
	controlPlaneOnHost := predicate.NewPredicateFuncs(func(obj client.Object) bool {
		m, ok := obj.(*clusterv1.Machine)
		return ok && util.IsControlPlaneMachine(m) && m.Spec.InfrastructureRef.Kind == hostrecord.MachineKind
	})
	certificatesChanged := reconcile.Changed(func(m *clusterv1.Machine) []string {
		return []string{certificatesExpiry(m).String(), m.Annotations[infrav1.RenewingCertificatesAnnotation]}
	})
	pauseChanged := reconcile.Changed(func(cluster *clusterv1.Cluster) *bool { return cluster.Spec.Paused })
	specChanged := predicate.GenerationChangedPredicate{}
	return r.NewController(mgr, controller.Options{MaxConcurrentReconciles: concurrency}, &infrav1.HetznerBareMetalHost{}, &infrav1.HetznerBareMetalHostList{}).
		Watches(&infrav1.HetznerBareMetalHost{}, r.enqueueHosts(sameServer), specChanged).
		Watches(&infrav1.HetznerBareMetalMachine{}, r.enqueueHosts(ofMachine), machineChanged).
		Watches(&clusterv1.Machine{}, r.enqueueHosts(ofSameCluster), controlPlaneOnHost, certificatesChanged).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(r.hostOfFailedMachine), reconcile.Changed(firstboot.VerdictOf)).
		Watches(&clusterv1.Cluster{}, r.enqueueHosts(claimedInNamespace), pauseChanged).
		Watches(&infrav1.HetznerCluster{}, r.enqueueHosts(claimedInNamespace), specChanged).
		WatchesMetadata(secretcache.Metadata(), r.enqueueHosts(readsSecret)).
		Complete(ctx, r)
}

// hostOfFailedMachine returns the host of a Machine that has a verdict.
func (r *Reconciler) hostOfFailedMachine(ctx context.Context, obj client.Object) []ctrl.Request {
	machine, _ := obj.(*clusterv1.Machine)
	ref := machine.Spec.InfrastructureRef
	if ref.Kind != hostrecord.MachineKind || firstboot.VerdictOf(machine) == firstboot.Undecided {
		return nil
	}
	consumer, _ := reconcile.GetShared(ctx, r.Client, machine.Namespace, ref.Name, &infrav1.HetznerBareMetalMachine{}) // The cache fails only while the manager stops.
	if consumer == nil || consumer.HostName() == "" {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: machine.Namespace, Name: consumer.HostName()}}}
}

// enqueueHosts enqueues the hosts that an event's object concerns.
func (r *Reconciler) enqueueHosts(concerns func(client.Object, *infrav1.HetznerBareMetalHost) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) (requests []ctrl.Request) {
		// The cache fails only while the manager stops.
		hosts, _ := reconcile.List[*infrav1.HetznerBareMetalHost](ctx, r.Client, &infrav1.HetznerBareMetalHostList{}, client.UnsafeDisableDeepCopy)
		for _, host := range hosts {
			if concerns(obj, host) {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(host)})
			}
		}
		return requests
	})
}

func sameServer(obj client.Object, host *infrav1.HetznerBareMetalHost) bool {
	other, ok := obj.(*infrav1.HetznerBareMetalHost)
	return ok && other.Spec.ServerID == host.Spec.ServerID
}

func ofMachine(obj client.Object, host *infrav1.HetznerBareMetalHost) bool {
	machine, ok := obj.(*infrav1.HetznerBareMetalMachine)
	return ok && (machine.ServerID() == host.Spec.ServerID || (machine.Namespace == host.Namespace && machine.Name == host.Consumer()))
}

func ofSameCluster(obj client.Object, host *infrav1.HetznerBareMetalHost) bool {
	return obj.GetNamespace() == host.Namespace && lookup.ClusterName(obj) == lookup.ClusterName(host)
}

func claimedInNamespace(obj client.Object, host *infrav1.HetznerBareMetalHost) bool {
	return obj.GetNamespace() == host.Namespace && (host.Spec.ConsumerRef != nil || host.Status.Record.Claim != nil)
}

func readsSecret(secret client.Object, host *infrav1.HetznerBareMetalHost) bool {
	claim := host.Status.Record.Claim
	return secret.GetNamespace() == host.Namespace && claim != nil && claim.Credentials != nil &&
		slices.Contains([]string{claim.Credentials.Robot.Name, claim.Credentials.Rescue.Name, claim.Credentials.System.SecretRef.Name}, secret.GetName())
}
