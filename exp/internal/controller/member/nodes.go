package member

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/exp/internal/membership"
	"github.com/werft-capi/werft/exp/internal/policy"
	"github.com/werft-capi/werft/internal/reconcile"
)

var nodeRemoved = reconcile.Event{Reason: "NodeRemoved", Action: "Reconcile"}

// syncNodes makes Headscale's nodes follow the cluster's, and counts them. It removes none while it cannot see the cluster.
func (r *Reconciler) syncNodes(ctx context.Context, conn *access.Connection, m *meshv1.ClusterMeshMember) ([]corev1.Node, membership.NodeDiff, error) {
	// Headscale is listed first. A Node exists before it registers, so a later list that lacks it proves it gone.
	all, err := conn.Nodes(ctx)
	if err != nil {
		return nil, membership.NodeDiff{}, err
	}
	registered := membership.Registered(m.Status.Tag, all)
	if err := withdrawForeignRoutes(ctx, conn, m, registered); err != nil {
		return nil, membership.NodeDiff{}, err
	}

	nodes, err := r.cachedNodes(ctx, m)
	diff := membership.Compare(m, registered, nodes)
	if err == nil && len(diff.Stale) > 0 {
		nodes, err = listNodes(ctx, r.Clusters.GetUncachedClient, m)
		diff = membership.Compare(m, registered, nodes)
	}
	if err != nil {
		m.Status.NodesOnline, m.Status.RoutesApproved = membership.Count(m, registered)
		return nil, membership.NodeDiff{}, unreachable(m, err)
	}
	m.Status.Nodes = int32(len(nodes))
	m.Status.NodesOnline, m.Status.RoutesApproved = membership.Count(m, diff.Present)
	return nodes, diff, r.removeNodes(ctx, conn, m, diff.Stale)
}

// withdrawForeignRoutes withdraws approved routes outside the member's pod CIDRs, which no change of policy does.
func withdrawForeignRoutes(ctx context.Context, conn *access.Connection, m *meshv1.ClusterMeshMember, registered []headscale.Node) error {
	for _, node := range registered {
		if permitted := membership.Permitted(m, node.ApprovedRoutes); len(permitted) < len(node.ApprovedRoutes) {
			if err := checkPolicyOwner(ctx, conn); err != nil {
				return err
			}
			if err := conn.ApproveRoutes(ctx, node.ID, permitted); err != nil {
				return fmt.Errorf("withdrawing routes of node %s: %w", node.Name, err)
			}
			ctrl.LoggerFrom(ctx).Info("Withdrew routes outside the pod CIDR in Headscale", "node", node.Name, "nodeID", node.ID, "remaining", permitted)
		}
	}
	return nil
}

func (r *Reconciler) removeNodes(ctx context.Context, conn *access.Connection, m *meshv1.ClusterMeshMember, nodes []headscale.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	if err := checkPolicyOwner(ctx, conn); err != nil {
		return err
	}
	for _, node := range nodes {
		if err := conn.DeleteNode(ctx, node.ID); err != nil {
			return fmt.Errorf("removing node %s: %w", node.Name, err)
		}
		ctrl.LoggerFrom(ctx).Info("Deleted a node in Headscale", "node", node.Name, "nodeID", node.ID)
		nodeRemoved.Emit(r.Recorder, m, "Removed node %s from the tailnet", node.Name)
	}
	return nil
}

// checkPolicyOwner comes before any change to a node. Whoever has replaced the policy may have given our tags another meaning.
func checkPolicyOwner(ctx context.Context, conn *access.Connection) error {
	h := conn.Headscale
	owner, err := policy.OwnerOf(h)
	if err != nil || h.Spec.External == nil {
		return err
	}
	current, err := conn.Policy(ctx)
	if (err == nil && policy.WriterOf(current) != owner) || errors.Is(err, headscale.ErrPolicyInFile) {
		return reconcile.Waitf(meshv1.ForeignPolicyReason,
			"its nodes are left as they are while the server's policy is someone else's: see Headscale %s, or remove them with `headscale nodes delete`", h.Name)
	}
	return err
}

// cachedNodes makes sure that the member's Nodes are watched, and lists them from the cache.
func (r *Reconciler) cachedNodes(ctx context.Context, m *meshv1.ClusterMeshMember) ([]corev1.Node, error) {
	key := client.ObjectKeyFromObject(m)
	err := r.Clusters.Watch(ctx, key, clustercache.NewWatcher(clustercache.WatcherOptions{
		Name:    "mesh-nodes",
		Watcher: r.controller,
		Kind:    &corev1.Node{},
		EventHandler: handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
			return []ctrl.Request{{NamespacedName: key}}
		}),
		Predicates: []predicate.Predicate{predicate.Funcs{UpdateFunc: nodeChanged}},
	}))
	if err != nil {
		return nil, err
	}
	return listNodes(ctx, r.Clusters.GetClient, m)
}

func nodeChanged(e event.UpdateEvent) bool {
	before, _ := e.ObjectOld.(*corev1.Node)
	after, _ := e.ObjectNew.(*corev1.Node)
	return before.UID != after.UID || !slices.Equal(before.Spec.PodCIDRs, after.Spec.PodCIDRs) || !slices.Equal(before.Status.Addresses, after.Status.Addresses) ||
		agentconfig.Guarded(before) != agentconfig.Guarded(after) || agentconfig.AwaitsGuard(before) != agentconfig.AwaitsGuard(after)
}

// listNodes returns the Nodes on which the agent runs.
func listNodes(ctx context.Context, clientOf func(context.Context, client.ObjectKey) (client.Client, error), m *meshv1.ClusterMeshMember) ([]corev1.Node, error) {
	remote, err := clientOf(ctx, client.ObjectKeyFromObject(m))
	if err != nil {
		return nil, err
	}
	var nodes corev1.NodeList
	err = remote.List(ctx, &nodes, client.MatchingLabels{corev1.LabelOSStable: string(corev1.Linux)})
	return nodes.Items, err
}
