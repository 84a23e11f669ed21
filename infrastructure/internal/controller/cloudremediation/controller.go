// Package cloudremediation remediates unhealthy cloud servers.
package cloudremediation

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/firstboot"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/remediation"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudremediations,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudremediations/status,verbs=patch

// defaultHealthCheckLag allows for Cluster API to hear of a server, and for its health check to run again.
const defaultHealthCheckLag = 30 * time.Second

// Reconciler reconciles HCloudRemediations.
type Reconciler struct {
	runner.Runner
	Projects access.Projects
	// HealthCheckLag is how long after a server has come up a health check may still report it. Zero means the default.
	HealthCheckLag time.Duration
}

// Reconcile takes the next step of a remediation.
func (r *Reconciler) Reconcile(ctx context.Context, request *infrav1.HCloudRemediation) (ctrl.Result, error) {
	rem, err := remediation.New(ctx, r.Runner, request, &request.Status)
	if rem == nil {
		return ctrl.Result{}, err
	}
	rem.Strategy = ptr.Deref(request.Spec.Strategy, infrav1.RemediationStrategy{})
	target := &serverTarget{
		projects: r.Projects, clock: r.Clock, cluster: rem.Cluster,
		requested: request.CreationTimestamp.Time, timeout: rem.Strategy.Timeout.Duration, healthCheckLag: cmp.Or(r.HealthCheckLag, defaultHealthCheckLag),
	}
	// Checking again costs no request, and spares watching the server and the credentials.
	rem.Target, rem.Resetter, rem.PollInterval = target, target, 5*r.Projects.Pool.Timing().PollInterval
	if ref := rem.Machine.Spec.InfrastructureRef; ref.Kind == "HCloudMachine" {
		if target.machine, err = reconcile.Get(ctx, r.Client, request.Namespace, ref.Name, &infrav1.HCloudMachine{}); err != nil {
			return ctrl.Result{}, err
		}
	}
	if target.machine == nil {
		rem.MissingKind = "HCloudMachine"
	} else {
		rem.InfraMachine = target.machine
	}
	if util.IsControlPlaneMachine(rem.Machine) {
		return rem.Run(hcloud.WithPriority(ctx, hcloud.PriorityHigh))
	}
	return rem.Run(hcloud.WithPriority(ctx, hcloud.PriorityMedium))
}

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	requests := &infrav1.HCloudRemediationList{}
	return r.NewController(mgr, controller.Options{}, &infrav1.HCloudRemediation{}, requests).
		Watches(&clusterv1.Machine{}, r.EnqueueSameName(&infrav1.HCloudRemediation{})). // A request is named as its Machine.
		Watches(&clusterv1.Cluster{}, r.EnqueueSameCluster(requests), runner.ClusterChanged()).
		Complete(ctx, ctrlreconcile.AsReconciler(r.Client, r))
}

// serverTarget is the remediation.Target of an HCloudMachine.
type serverTarget struct {
	projects access.Projects
	clock    clock.PassiveClock
	cluster  *clusterv1.Cluster
	machine  *infrav1.HCloudMachine
	// requested is when the remediation began.
	requested time.Time
	// timeout is the strategy's.
	timeout        time.Duration
	healthCheckLag time.Duration

	// Unrecoverable finds these.
	project *access.Project
	server  *hcloud.Server
}

func (s *serverTarget) Unrecoverable(ctx context.Context) (string, error) {
	if conditions.GetReason(s.machine, infrav1.AdoptedCondition) == infrav1.NeedsReviewReason {
		return "CAPH left it unfinished", nil
	}
	id, provisioned := infrav1.ParseCloudProviderID(s.machine.Spec.ProviderID)
	if !provisioned {
		if err := s.checkLate(ctx); err != nil {
			return "", err
		}
		return "its server never ran", nil
	}
	err := s.open(ctx)
	if err != nil {
		return "", err
	}
	if s.server, err = s.project.Servers().ConfirmNamed(ctx, id, infrav1.Hostname(s.machine.Name)); err != nil {
		return "", err
	}
	if ownerID := record.Of(s.machine).OwnerID; s.server == nil || !s.server.HasRole(infrav1.MachineServerRole) || (s.server.Owner() != "" && s.server.Owner() != ownerID) {
		return "its server is gone", nil
	}
	if firstboot.Failed(s.machine, s.server, s.clock.Now()) {
		return "", remediation.BootFailed()
	}
	return "", nil
}

func (s *serverTarget) open(ctx context.Context) error {
	hetzner, err := lookup.HetznerCluster(ctx, s.projects.Client, s.cluster)
	if err != nil {
		return err
	}
	if hetzner == nil {
		return reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "the machine's HetznerCluster, which names the credentials, is missing: create it")
	}
	s.project, err = s.projects.Open(ctx, hetzner, hcloud.KindServer)
	return err
}

// checkLate returns a WaitError for a machine that is only late. A health check's time for a Node to appear also runs
// while the server's creation waits for the budget, for Hetzner or for the cluster, and a replacement would only wait again.
func (s *serverTarget) checkLate(ctx context.Context) error {
	switch reason := conditions.GetReason(s.machine, infrav1.ServerReadyCondition); reason {
	case infrav1.WaitingForBudgetReason:
		return reconcile.Waitf(reason, "the machine is not at fault: its order waits for the project's Hetzner API requests to refill")
	case infrav1.HetznerUnreachableReason:
		return reconcile.Waitf(reason, "the machine is not at fault: Hetzner's API does not answer")
	case infrav1.WaitingForInfrastructureReason, infrav1.FirewallNotFoundReason:
		return reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "the machine is not at fault: it waits for its HetznerCluster, whose conditions say for what")
	case infrav1.NeedsReviewReason:
		return reconcile.Waitf(reason, "the machine's server may be a live node: its condition ServerReady says what to do")
	case infrav1.WaitingForHetznerReason, infrav1.ServerStartingReason, infrav1.InstallingImageReason:
		return s.checkStarting(ctx)
	case clusterv1.ReadyReason: // The providerID is about to be saved.
		return s.lateError()
	case "": // As after a time without a manager, and in a new server's first minute.
		owner := record.Of(s.machine).OwnerID
		if owner != "" && s.machine.Spec.ProviderID == "" && s.open(ctx) == nil && s.project.Servers().ForMachine(owner, s.machine.Name) != nil {
			return s.checkStarting(ctx)
		}
		if s.clock.Since(s.requested) < s.timeout {
			return reconcile.Waitf(infrav1.ServerStartingReason, "the machine has yet to be reconciled, and has %s for that", s.timeout)
		}
	}
	return nil
}

// checkStarting returns a WaitError until the server has been seen unfinished after the timeout. The clock alone does not tell,
// since requests and reads wait for the budget.
func (s *serverTarget) checkStarting(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	servers := s.project.Servers()
	server := servers.ForMachine(record.Of(s.machine).OwnerID, s.machine.Name)
	if server == nil {
		return s.lateError()
	}
	// One that runs, or is off and ready for the next step, only waits for the machine's next reconcile.
	waitsForUs := s.machine.Spec.ImageURL == "" && !server.Locked && (server.Running() || (server.Off() && servers.CheckIdle(server) == nil))
	if !waitsForUs && servers.SeenAfter(server, server.Created, s.timeout) {
		return nil
	}
	_ = servers.ReadWithin(server, s.project.Timing().ResyncPeriod) // A large project's resync leaves out running servers.
	return s.lateError()
}

func (s *serverTarget) lateError() error {
	return reconcile.Waitf(infrav1.ServerStartingReason, "the machine's server came late, and has %s to make the machine healthy", s.timeout)
}

func (s *serverTarget) CheckRebootable() error {
	// The health check takes a moment to restart its timeout for a server that has come up, and a reboot would
	// cut the first boot short.
	ready := conditions.Get(s.machine, infrav1.ServerReadyCondition)
	// It may even create the request just after, before Cluster API has heard of the server. These times are whole seconds.
	since := s.requested.Add(-s.healthCheckLag.Truncate(time.Second))
	cameUp := ready != nil && ready.Status == metav1.ConditionTrue && ready.LastTransitionTime.After(since)
	// The providerID is saved just before status.
	if !s.machine.Status.Initialization.Done() || (cameUp && s.clock.Since(ready.LastTransitionTime.Time) < s.timeout) {
		return s.lateError()
	}
	// Reboot needs to know whether the server is on.
	return s.project.Servers().FreshAt(s.server, s.requested)
}

func (s *serverTarget) Reboot(ctx context.Context) (bool, error) {
	return s.restart(ctx, s.project.Reboot)
}

func (s *serverTarget) Reset(ctx context.Context) (bool, error) {
	return s.restart(ctx, s.project.Reset)
}

// restart sends a reboot or a reset, or starts the server if it is off.
func (s *serverTarget) restart(ctx context.Context, ask func(context.Context, *hcloud.Server) (reconcile.Result, error)) (bool, error) {
	if s.server.Off() {
		ask = s.project.PowerOn
	}
	_, err := ask(ctx, s.server)
	// A refusal that would only repeat itself counts too, or the machine would never be replaced.
	return hcloud.MayHaveRun(err) || reconcile.HasReason(err, infrav1.RequestRefusedReason) || reconcile.HasReason(err, infrav1.ActionFailedReason), err
}

func (s *serverTarget) BeforeReplacement(context.Context) error { return nil }
