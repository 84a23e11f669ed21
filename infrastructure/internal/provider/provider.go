// Package provider wires werft-hetzner's controllers into a manager.
package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/clock"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/admission"
	"github.com/werft-capi/werft/infrastructure/internal/controller/bootreport"
	"github.com/werft-capi/werft/infrastructure/internal/controller/bootstrapsecret"
	"github.com/werft-capi/werft/infrastructure/internal/controller/cloudremediation"
	"github.com/werft-capi/werft/infrastructure/internal/controller/cluster"
	"github.com/werft-capi/werft/infrastructure/internal/controller/csr"
	"github.com/werft-capi/werft/infrastructure/internal/controller/finalizer"
	"github.com/werft-capi/werft/infrastructure/internal/controller/holdback"
	"github.com/werft-capi/werft/infrastructure/internal/controller/machine"
	"github.com/werft-capi/werft/infrastructure/internal/controller/machinetemplate"
	"github.com/werft-capi/werft/infrastructure/internal/controller/metricsserver"
	"github.com/werft-capi/werft/infrastructure/internal/controller/mirror"
	"github.com/werft-capi/werft/infrastructure/internal/controller/node"
	"github.com/werft-capi/werft/infrastructure/internal/controller/nodeagent"
	"github.com/werft-capi/werft/infrastructure/internal/controller/replacement"
	"github.com/werft-capi/werft/infrastructure/internal/controller/secret"
	"github.com/werft-capi/werft/infrastructure/internal/controller/service"
	"github.com/werft-capi/werft/infrastructure/internal/controller/volume"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/nodesetup"
	"github.com/werft-capi/werft/infrastructure/internal/resource/clusterresources"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/infrastructure/internal/workload"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Name is the provider's name in clusterctl.
const Name = "werft-hetzner"

// Options are the provider's own settings.
type Options struct {
	Cloud              hcloud.Options
	ClusterConcurrency int
	MachineConcurrency int
	DisableCSRApproval bool
	NodeAgentImage     string
	MetadataAddresses  nodesetup.MetadataAddresses
	BareMetal          BareMetalOptions

	// No flag sets these durations. What is left at zero gets its default.
	Machines       machine.Timing
	HealthCheckLag time.Duration
	DeleteTimeout  time.Duration
}

// AddFlags declares the provider's own flags.
func (o *Options) AddFlags(fs *pflag.FlagSet) {
	fs.IntVar(&o.ClusterConcurrency, "hetznercluster-concurrency", 10, "HetznerClusters that are reconciled at once.")
	fs.IntVar(&o.MachineConcurrency, "hcloudmachine-concurrency", 10, "HCloudMachines that are reconciled at once.")
	fs.BoolVar(&o.DisableCSRApproval, "disable-csr-approval", false, "Leave kubelets' serving certificate requests to another approver.")
	fs.Var(&o.MetadataAddresses, "metadata-addresses", "IP addresses of the metadata service, which node set-up and NAT gateways guard. Empty means Hetzner's.")
	fs.StringVar(&o.NodeAgentImage, "node-agent-image", "", "Image of werft-node, for clusters that name none.")
	o.BareMetal.addFlags(fs)
}

// Scheme returns a scheme with every kind that the provider reads or writes.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), apiregistrationv1.AddToScheme(scheme),
		clusterv1.AddToScheme(scheme), controlplanev1.AddToScheme(scheme), infrav1.AddToScheme(scheme)))
	return scheme
}

// SetupWebhooks serves the provider's admission webhooks.
func SetupWebhooks(mgr ctrl.Manager) error { return admission.Setup(mgr) }

// Setup adds the provider's controllers.
func (o *Options) Setup(ctx context.Context, mgr ctrl.Manager, shared manager.Options) error {
	indexed := append(machineindex.Kinds(), &infrav1.HetznerCluster{}, &infrav1.HCloudMachineTemplate{}, &infrav1.HCloudRemediation{})
	if err := errors.Join(lookup.IndexByCluster(ctx, mgr.GetFieldIndexer(), indexed...), access.Index(ctx, mgr)); err != nil {
		return fmt.Errorf("indexing the cache: %w", err)
	}
	workloads, err := connectWorkloads(ctx, mgr, shared)
	if err != nil {
		return fmt.Errorf("setting up connections to workload clusters: %w", err)
	}
	run := runner.Runner{Runner: reconcile.NewRunner(mgr, Name, shared.WatchFilter, clock.RealClock{}), DeleteTimeout: cmp.Or(o.DeleteTimeout, reconcile.DefaultDeleteTimeout)}
	projects := access.Projects{Client: run.Client, Secrets: credentials.NewStore(mgr.GetClient(), mgr.GetAPIReader()), Pool: hcloud.NewPool(o.Cloud), KnownIDs: clusterresources.KnownIDs()}
	perCluster := controller.Options{MaxConcurrentReconciles: o.ClusterConcurrency}
	perMachine := controller.Options{MaxConcurrentReconciles: o.MachineConcurrency}
	accounts := robot.NewAccounts(o.BareMetal.RobotEndpoint, run.Clock,
		robot.LoginLease{APIReader: run.APIReader, Writer: run.Client, Namespace: cmp.Or(os.Getenv("POD_NAMESPACE"), metav1.NamespaceDefault)})
	movable := move.Secrets{Client: mgr.GetClient(), APIReader: mgr.GetAPIReader(), Recorder: run.Recorder, Provider: Name, Clock: run.Clock}
	nodeSetup := nodesetup.Renderer{Client: run.Client, Secrets: projects.Secrets, MetadataAddresses: o.MetadataAddresses}
	events := workload.NewRecorder(run.Clock)
	provisioning := newProvisioningMetric(mgr.GetCache(), run)

	errs := []error{
		shared.Export(mgr, projects.Pool, accounts, provisioning, newStateMetrics(run)),
		mgr.Add(provisioning),
		mgr.Add(projects.Pool),
		finalizer.SetupWithManager(ctx, mgr),
		(&cluster.Reconciler{Runner: run, Projects: projects, Workloads: workloads, MetadataAddresses: o.MetadataAddresses}).SetupWithManager(ctx, mgr, perCluster),
		(&machine.Reconciler{Runner: run, Projects: projects, NodeSetup: nodeSetup, Timing: o.Machines, ImageURL: o.BareMetal.Install.WithDefaults()}).SetupWithManager(ctx, mgr, perMachine),
		(&machinetemplate.CloudReconciler{Runner: run, Projects: projects}).SetupWithManager(ctx, mgr),
		(&cloudremediation.Reconciler{Runner: run, Projects: projects, HealthCheckLag: o.HealthCheckLag}).SetupWithManager(ctx, mgr),
		(&holdback.Reconciler{Runner: run}).SetupWithManager(ctx, mgr),
		(&replacement.Reconciler{Runner: run, Projects: projects, Workloads: workloads}).SetupWithManager(ctx, mgr, perCluster),
		(&workload.Reconciler{Runner: run, Workloads: workloads, Task: bootreport.Receiver{Runner: run.Runner, Secrets: projects.Secrets}.Task()}).SetupWithManager(ctx, mgr, perMachine),
		(&workload.Reconciler{Runner: run, Workloads: workloads, Task: bootreport.NodeTask(run.Client)}).SetupWithManager(ctx, mgr, perMachine),
		(&secret.Reconciler{Runner: run, Projects: projects, Move: movable}).SetupWithManager(ctx, mgr),
		(&bootstrapsecret.Reconciler{Runner: run}).SetupWithManager(ctx, mgr),
		(&metricsserver.Reconciler{Runner: run, Workloads: workloads, Timing: projects.Pool.Timing()}).SetupWithManager(ctx, mgr, perCluster),
		(&mirror.Reconciler{Runner: run, Projects: projects, Workloads: workloads}).SetupWithManager(ctx, mgr, perCluster),
		(&workload.Reconciler{Runner: run, Workloads: workloads, Task: (&node.Reconciler{Client: run.Client, APIReader: run.APIReader, Projects: projects, Events: events, Clock: run.Clock}).Task()}).SetupWithManager(ctx, mgr, perMachine),
		(&nodeagent.Reconciler{Runner: run, Projects: projects, Workloads: workloads, Image: o.NodeAgentImage}).SetupWithManager(ctx, mgr, perCluster),
		(&nodeagent.MemberReconciler{Runner: run, Projects: projects, Workloads: workloads}).SetupWithManager(ctx, mgr, perMachine),
		(&service.Reconciler{Runner: run, Projects: projects, Workloads: workloads}).SetupWithManager(ctx, mgr, perCluster),
		(&volume.Reconciler{Runner: run, Projects: projects, Workloads: workloads, Events: events}).SetupWithManager(ctx, mgr, perCluster),
		o.BareMetal.setup(ctx, mgr, run, projects, accounts, nodeSetup),
	}
	if !o.DisableCSRApproval {
		errs = append(errs, (&workload.Reconciler{Runner: run, Workloads: workloads, Task: csr.Task()}).SetupWithManager(ctx, mgr, perMachine))
	}
	return errors.Join(errs...)
}
