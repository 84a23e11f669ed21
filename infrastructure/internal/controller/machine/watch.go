package machine

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

// nameIndex finds machines by name in any namespace, since a server does not tell its machine's.
const nameIndex = "name"

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, options controller.Options) error {
	r.Timing = r.Timing.withDefaults()
	r.symptoms = symptoms{byUID: cache.NewExpiring()}
	err := mgr.GetFieldIndexer().IndexField(ctx, &infrav1.HCloudMachine{}, nameIndex, func(obj client.Object) []string { return []string{obj.GetName()} })
	if err != nil {
		return err
	}
	ofMachine := util.MachineToInfrastructureMapFunc(infrav1.GroupVersion.WithKind("HCloudMachine"))
	ofCluster := r.EnqueueSameCluster(&infrav1.HCloudMachineList{})
	return r.NewController(mgr, options, &infrav1.HCloudMachine{}, &infrav1.HCloudMachineList{}).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(ofMachine), reconcile.Changed(demandOf)).
		Watches(&clusterv1.Cluster{}, ofCluster, runner.ClusterChanged()).
		Watches(&infrav1.HetznerCluster{}, ofCluster, reconcile.Changed(groundOf)).
		WatchesMetadata(secretcache.Metadata(), handler.EnqueueRequestsFromMapFunc(r.usingSecret)).
		WatchesRawSource(r.Projects.Changes(r.wake)).
		Complete(ctx, r)
}

// demand is what an HCloudMachine depends on in its Machine.
type demand struct {
	Generation  int64
	SilentSince *metav1.Time
}

func demandOf(machine *clusterv1.Machine) demand {
	return demand{Generation: machine.Generation, SilentSince: silentSince(machine)}
}

// ground is what machines depend on in a HetznerCluster. The rest of its status changes with every
// server, and must not wake them all.
type ground struct {
	Generation           int64
	OwnerID, TokenDigest string
	Abandon              map[string]string
	Usable               bool
	IDs                  []int64
}

func groundOf(hetzner *infrav1.HetznerCluster) ground {
	record, status := record.Of(hetzner), hetzner.Status
	g := ground{
		Generation: hetzner.Generation, OwnerID: record.OwnerID, TokenDigest: record.TokenDigest,
		Abandon: reconcile.KeepKeys(hetzner.Annotations, infrav1.AbandonAnnotation), Usable: status.Initialization.Done(), IDs: []int64{status.Network.ID},
	}
	for _, group := range status.HCloudPlacementGroups {
		g.IDs = append(g.IDs, group.ID)
	}
	for _, firewall := range status.HCloudFirewalls {
		g.IDs = append(g.IDs, firewall.ID)
	}
	return g
}

func (r *Reconciler) usingSecret(ctx context.Context, secret client.Object) []ctrl.Request {
	clusters, _ := r.Projects.UsersOf(ctx, secret) // The cache only fails while the manager stops.
	var requests []ctrl.Request
	for i := range clusters {
		requests = append(requests, reconcile.Requests(ctx, r.Client, &infrav1.HCloudMachineList{},
			client.InNamespace(secret.GetNamespace()), client.MatchingFields{lookup.ClusterIndex: lookup.ClusterName(&clusters[i])})...)
	}
	return requests
}

// wake queues the machines that a change at Hetzner concerns.
func (r *Reconciler) wake(ctx context.Context, change hcloud.Change, queue reconcile.Queue) {
	var requests []ctrl.Request
	switch change.Kind {
	case "":
		requests = reconcile.Requests(ctx, r.Client, &infrav1.HCloudMachineList{})
	case hcloud.KindServer:
		requests = reconcile.Requests(ctx, r.Client, &infrav1.HCloudMachineList{}, client.MatchingFields{nameIndex: change.Meta.Machine()})
		if change.Meta.Name != change.Meta.Machine() {
			requests = append(requests, reconcile.Requests(ctx, r.Client, &infrav1.HCloudMachineList{}, client.MatchingFields{nameIndex: change.Meta.Name})...)
		}
	}
	for _, request := range requests {
		queue.Add(request)
	}
}
