package machine

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/egress"
	"github.com/werft-capi/werft/infrastructure/internal/firstboot"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/resource/server"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

// nameIndex finds machines by name or hostname in any namespace, since a server does not tell its machine's.
const nameIndex = "name"

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, options controller.Options) error {
	r.Timing.FirstStatusGrace = cmp.Or(r.Timing.FirstStatusGrace, 30*time.Second)
	r.Timing.BootPollInterval = cmp.Or(r.Timing.BootPollInterval, 45*time.Second)
	r.pacer = newPacer(r.Projects.Pool.Timing().PollInterval)
	r.installer = &server.Installer{
		Client: r.Client, Secrets: r.Projects.Secrets, Clock: r.Clock, Options: r.ImageURL, NodeSetup: r.NodeSetup,
		ConfirmAfter: cmp.Or(r.Timing.ConfirmInstallAfter, 2*time.Minute), Verdicts: cache.NewExpiring(),
	}
	r.creator = server.Creator{Client: r.Client, APIReader: r.APIReader, Recorder: r.Recorder, Projects: r.Projects, Installer: r.installer, NodeSetup: r.NodeSetup}
	r.deleter = server.Deleter{Recorder: r.Recorder, Projects: r.Projects, Clock: r.Clock, ShutdownGrace: cmp.Or(r.Timing.ShutdownGrace, 30*time.Second)}

	err := mgr.GetFieldIndexer().IndexField(ctx, &infrav1.HCloudMachine{}, nameIndex, func(obj client.Object) []string {
		return slices.Compact([]string{obj.GetName(), infrav1.Hostname(obj.GetName())})
	})
	if err != nil {
		return err
	}
	ofMachine := util.MachineToInfrastructureMapFunc(infrav1.GroupVersion.WithKind("HCloudMachine"))
	ofCluster := r.EnqueueSameCluster(&infrav1.HCloudMachineList{})
	return r.NewController(mgr, options, &infrav1.HCloudMachine{}, &infrav1.HCloudMachineList{}).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(ofMachine), reconcile.Changed(viewMachine)).
		Watches(&clusterv1.Cluster{}, ofCluster, runner.ClusterChanged()).
		Watches(&infrav1.HetznerCluster{}, ofCluster, reconcile.Changed(viewCluster)).
		WatchesMetadata(secretcache.Metadata(), handler.EnqueueRequestsFromMapFunc(r.machinesUsingSecret)).
		WatchesRawSource(r.Projects.Changes(r.enqueueForChange)).
		Complete(ctx, ctrlreconcile.AsReconciler(r.Client, r))
}

// machineView is what an HCloudMachine depends on in its Machine.
type machineView struct {
	Generation       int64
	HasNode          bool
	NodeUnknownSince *metav1.Time
	Verdict          firstboot.Verdict
}

func viewMachine(machine *clusterv1.Machine) machineView {
	return machineView{
		Generation: machine.Generation, HasNode: machine.Status.NodeRef.IsDefined(), NodeUnknownSince: nodeUnknownSince(machine), Verdict: firstboot.VerdictOf(machine),
	}
}

// nodeUnknownSince returns when a Machine's Node stopped reporting, or nil.
func nodeUnknownSince(machine *clusterv1.Machine) *metav1.Time {
	if !machine.Status.NodeRef.IsDefined() || !conditions.IsUnknown(machine, clusterv1.MachineNodeReadyCondition) {
		return nil
	}
	return conditions.GetLastTransitionTime(machine, clusterv1.MachineNodeReadyCondition)
}

// clusterView is what machines depend on in a HetznerCluster. The rest of its status changes with every server,
// and must not enqueue them all.
type clusterView struct {
	Generation           int64
	OwnerID, TokenDigest string
	Abandon              map[string]string
	Provisioned, Invalid bool
	GatewayDown          bool
	IDs                  []int64
}

func viewCluster(hetzner *infrav1.HetznerCluster) clusterView {
	stored, status := record.Of(hetzner), &hetzner.Status
	view := clusterView{
		Generation: hetzner.Generation, OwnerID: stored.OwnerID, TokenDigest: stored.TokenDigest,
		Abandon: reconcile.KeepKeys(hetzner.Annotations, infrav1.AbandonAnnotation), Provisioned: status.Initialization.Done(), IDs: []int64{status.Network.ID},
		Invalid: conditions.IsFalse(hetzner, infrav1.ConfigurationValidCondition), GatewayDown: egress.Down(hetzner),
	}
	for _, group := range status.HCloudPlacementGroups {
		view.IDs = append(view.IDs, group.ID)
	}
	for _, firewall := range status.HCloudFirewalls {
		view.IDs = append(view.IDs, firewall.ID)
	}
	return view
}

func (r *Reconciler) machinesUsingSecret(ctx context.Context, secret client.Object) (requests []ctrl.Request) {
	clusters, _ := r.Projects.UsersOf(ctx, secret) // The cache only fails while the manager stops.
	for i := range clusters {
		requests = append(requests, reconcile.Requests(ctx, r.Client, &infrav1.HCloudMachineList{}, lookup.InClusterOf(&clusters[i])...)...)
	}
	return requests
}

// enqueueForChange enqueues the machines that a change at Hetzner concerns.
func (r *Reconciler) enqueueForChange(ctx context.Context, change hcloud.Change, queue reconcile.Queue) {
	enqueue := func(options ...client.ListOption) {
		for _, request := range reconcile.Requests(ctx, r.Client, &infrav1.HCloudMachineList{}, options...) {
			queue.Add(request)
		}
	}
	switch change.Kind {
	case "":
		enqueue()
	case hcloud.KindServer:
		for _, name := range slices.Compact([]string{change.Meta.Machine(), change.Meta.Name}) {
			enqueue(client.MatchingFields{nameIndex: name})
		}
	}
}
