package remediation

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudremediations,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudremediations/status,verbs=patch

// CloudReconciler reconciles HCloudRemediations.
type CloudReconciler struct {
	runner.Runner
	Projects access.Projects
	// HealthCheckLag is how long after a server has come up a health check may still complain of it. Zero means 30 seconds.
	HealthCheckLag time.Duration
}

// Reconcile does one pass.
func (r *CloudReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	request, err := reconcile.Get(ctx, r.Client, req.Namespace, req.Name, &infrav1.HCloudRemediation{})
	if request == nil || !request.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, err
	}
	machine, err := lookup.Machine(ctx, r.Client, request)
	if machine == nil {
		return ctrl.Result{}, err
	}
	gate, selected, err := r.InShardOf(ctx, machine)
	if !selected {
		return ctrl.Result{}, err
	}
	cluster, err := lookup.Cluster(ctx, r.Client, machine)
	if err != nil {
		return ctrl.Result{}, err
	}
	patient := &cloudServer{projects: r.Projects, cluster: cluster, requested: request.CreationTimestamp.Time, healthCheckLag: cmp.Or(r.HealthCheckLag, 30*time.Second)}
	if strategy := request.Spec.Strategy; strategy != nil {
		patient.timeout = strategy.Timeout.Duration
	}
	course := Course{
		Client: r.Client, Live: r.APIReader, Recorder: r.Recorder, Request: request, Status: &request.Status,
		Strategy: request.Spec.Strategy, Machine: machine, Patient: patient, Missing: "HCloudMachine",
	}
	if ref := machine.Spec.InfrastructureRef; ref.Kind == "HCloudMachine" {
		if patient.machine, err = reconcile.Get(ctx, r.Client, req.Namespace, ref.Name, &infrav1.HCloudMachine{}); err != nil {
			return ctrl.Result{}, err
		} else if patient.machine != nil {
			course.InfraMachine, course.Missing = patient.machine, ""
		}
	}
	if util.IsControlPlaneMachine(machine) {
		ctx = hcloud.WithPriority(ctx, hcloud.PriorityHigh)
	} else {
		ctx = hcloud.WithPriority(ctx, hcloud.PriorityMedium)
	}
	return gate.Run(ctx, cluster, request, pass.Step(func() error {
		err := pass.Report(request, infrav1.RemediatedCondition, course.Run(ctx))
		if err != nil && request.Status.Phase != infrav1.RemediationDeleting {
			// Looking again costs no request, and spares watching the server and the credentials.
			return errors.Join(err, pass.Again(5*r.Projects.Pool.Timing().PollInterval))
		}
		return err
	}))
}

// SetupWithManager starts the controller.
func (r *CloudReconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	requests := &infrav1.HCloudRemediationList{}
	return r.NewController(mgr, controller.Options{}, &infrav1.HCloudRemediation{}, requests).
		Watches(&clusterv1.Machine{}, r.EnqueueSameName(&infrav1.HCloudRemediation{})). // A request is named as its Machine.
		Watches(&clusterv1.Cluster{}, r.EnqueueSameCluster(requests), runner.ClusterChanged()).
		Complete(ctx, r)
}

// cloudServer is an HCloudMachine as a Patient.
type cloudServer struct {
	projects access.Projects
	cluster  *clusterv1.Cluster
	machine  *infrav1.HCloudMachine
	// requested is when the remediation began.
	requested time.Time
	// timeout is the strategy's.
	timeout        time.Duration
	healthCheckLag time.Duration

	// Hopeless finds these.
	project *access.Project
	server  *hcloud.Server
}

func (s *cloudServer) Hopeless(ctx context.Context) (string, error) {
	if conditions.GetReason(s.machine, infrav1.AdoptedCondition) == infrav1.NeedsReviewReason {
		return "CAPH left it unfinished", nil
	}
	id, provisioned := infrav1.ParseCloudProviderID(s.machine.Spec.ProviderID)
	if !provisioned {
		if err := s.onItsWay(ctx); err != nil {
			return "", err
		}
		return "its server never ran", nil
	}
	err := s.open(ctx)
	if err != nil {
		return "", err
	}
	if s.server, err = s.project.Servers().ConfirmNamed(ctx, id, s.machine.Name); err != nil {
		return "", err
	}
	if ownerID := record.Of(s.machine).OwnerID; s.server == nil || !s.server.HasRole(infrav1.MachineServerRole) || (s.server.Owner() != "" && s.server.Owner() != ownerID) {
		return "its server is gone", nil
	}
	return "", nil
}

func (s *cloudServer) open(ctx context.Context) error {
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

// onItsWay returns a hold for a machine that is only late. A health check's time for a Node to appear also runs
// while the order waits for the budget, for Hetzner or for the cluster, and a replacement would only wait again.
func (s *cloudServer) onItsWay(ctx context.Context) error {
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
		return s.starting(ctx)
	case clusterv1.ReadyReason: // The providerID is about to be saved.
		return s.late()
	case "": // As after a time without a manager.
		if time.Since(s.requested) < s.timeout {
			return reconcile.Waitf(infrav1.ServerStartingReason, "the machine has yet to be reconciled, and has %s for that", s.timeout)
		}
	}
	return nil
}

// starting returns a hold until the server has been seen unfinished after its time. The clock alone does not tell,
// since requests and reads wait for the budget.
func (s *cloudServer) starting(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	servers := s.project.Servers()
	server := servers.ForMachine(record.Of(s.machine).OwnerID, s.machine.Name)
	if server == nil {
		return s.late()
	}
	// One that runs, or is off and ready for the next step, only waits for the machine's next pass.
	waitsForUs := s.machine.Spec.ImageURL == "" && !server.Locked && (server.Running() || (server.Off() && servers.CheckIdle(server) == nil))
	if !waitsForUs && servers.SeenAfter(server, server.Created, s.timeout) {
		return nil
	}
	return s.late()
}

func (s *cloudServer) late() error {
	return reconcile.Waitf(infrav1.ServerStartingReason, "the machine's server came late, and has %s to make the machine healthy", s.timeout)
}

func (s *cloudServer) Rebootable(context.Context) error {
	// The health check takes a moment to start its time anew for a server that has come up, and a reboot would
	// cut the first boot short.
	ready := conditions.Get(s.machine, infrav1.ServerReadyCondition)
	// It may even complain just after, before Cluster API has heard of the server. These times are whole seconds.
	since := s.requested.Add(-s.healthCheckLag.Truncate(time.Second))
	cameUp := ready != nil && ready.Status == metav1.ConditionTrue && ready.LastTransitionTime.After(since)
	// The providerID is saved just before status.
	if !s.machine.Status.Initialization.Done() || (cameUp && time.Since(ready.LastTransitionTime.Time) < s.timeout) {
		return s.late()
	}
	// Whether it is on decides what to ask for.
	return s.project.Servers().FreshAt(s.server, s.requested)
}

func (s *cloudServer) Reboot(ctx context.Context) (bool, error) {
	ask := s.project.Reboot
	if s.server.Off() {
		ask = s.project.PowerOn
	}
	result, err := ask(ctx, s.server)
	// A refusal that would only repeat itself counts too, or the machine would never be replaced.
	return hcloud.MayHaveRun(err) || reconcile.HasReason(err, infrav1.RequestRefusedReason) || reconcile.HasReason(err, infrav1.ActionFailedReason), pass.Outcome(result, err)
}

func (s *cloudServer) GiveUp(context.Context) error { return nil }
