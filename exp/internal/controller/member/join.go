package member

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/agentmanifest"
	"github.com/werft-capi/werft/exp/internal/membership"
	"github.com/werft-capi/werft/exp/internal/policy"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// join keeps a member's guards, key and agents, and its nodes in Headscale.
func (r *Reconciler) join(ctx context.Context, m *meshv1.ClusterMeshMember) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	// The guards do not wait for Headscale, and a fault in them stops only the agents.
	g, guardErr := r.ensureGuards(ctx, m)
	guardErr = asUnreachable(m, guardErr)
	conn, err := r.Connector.Connect(ctx, m.Namespace, m.HeadscaleName())
	if err != nil {
		return reconcile.Result{}, runner.First(err, guardErr)
	}
	owner, err := policy.OwnerOf(conn.Headscale)
	if err != nil {
		return reconcile.Result{}, runner.First(err, guardErr)
	}
	m.Status.Tag = owner.Tag(m.Name)
	// Nodes come first: a deleted one must leave the tailnet whatever else is wrong.
	nodes, diff, nodesErr := r.syncNodes(ctx, conn, m)
	// No key is handed out before the policy confines its holder.
	if err := awaitPolicy(m); err != nil {
		return reconcile.Result{}, runner.First(err, nodesErr, guardErr)
	}
	key, keyErr := r.ensureKey(ctx, m)
	if err := runner.First(nodesErr, keyErr, guardErr); err != nil {
		return reconcile.Result{}, err
	}
	config := agentconfig.Config{
		ServerURL:    strings.TrimSuffix(string(conn.Headscale.Spec.URL), "/"),
		CA:           string(conn.CA),
		AuthKey:      key,
		Tag:          string(m.Status.Tag),
		LocalRanges:  g.config.LocalRanges,
		PeerRanges:   g.config.PeerRanges,
		Unregistered: diff.Unregistered,
	}
	if err := runner.First(asUnreachable(m, r.ensureAgents(ctx, g, config, nodes)), asUnreachable(m, g.pullErr)); err != nil {
		return reconcile.Result{}, err
	}
	if len(g.shadowing) > 0 {
		return reconcile.Result{}, reconcile.Waitf(meshv1.OverlappingCIDRReason,
			"its Nodes have addresses in the pod CIDR %s, which it therefore cannot reach: create that cluster with another range", runner.Names(g.shadowing))
	}
	if conditions.GetReason(m, meshv1.PeersGrantedCondition) == meshv1.PolicyRejectedReason {
		return reconcile.Result{}, reconcile.Waitf(meshv1.PolicyRejectedReason, "%s", conditions.GetMessage(m, meshv1.PeersGrantedCondition))
	}
	return nodeProgress(nodes, diff), nil
}

// nodeProgress is done once every Node has its guard and carries traffic.
func nodeProgress(nodes []corev1.Node, diff membership.NodeDiff) reconcile.Result {
	switch {
	case len(nodes) == 0:
		return reconcile.InProgress(meshv1.NodesNotConnectedReason, "waiting for the cluster's first Node", 0)
	case len(unguarded(nodes)) > 0:
		return reconcile.InProgress(meshv1.NodesNotGuardedReason, fmt.Sprintf("waiting for the guard on %s; if this lasts, see the pods of the cluster's DaemonSet %s/%s",
			runner.Names(unguarded(nodes)), agentconfig.Namespace, agentconfig.GuardName), 0)
	case len(diff.Problems) > 0:
		return reconcile.InProgress(meshv1.NodesNotConnectedReason, fmt.Sprintf("waiting for %s; if this lasts, see the pods in the cluster's namespace %s",
			runner.Names(diff.Problems), agentconfig.Namespace), 0)
	}
	return reconcile.Result{}
}

// awaitPolicy returns nil once the Headscale's reconciler reports that the policy covers the member's current spec.
func awaitPolicy(m *meshv1.ClusterMeshMember) error {
	applied := conditions.Get(m, meshv1.PolicyAppliedCondition)
	switch {
	case applied == nil || applied.ObservedGeneration != m.Generation:
		return reconcile.Waitf(meshv1.PolicyPendingReason, "waiting for Headscale %s to add the cluster to its policy", m.HeadscaleName())
	case applied.Status != metav1.ConditionTrue:
		return reconcile.Waitf(applied.Reason, "%s", applied.Message)
	}
	return nil
}

func (r *Reconciler) ensureAgents(ctx context.Context, g *guards, config agentconfig.Config, nodes []corev1.Node) error {
	objects, err := agentmanifest.Objects(config, cmp.Or(g.mesh.Spec.Agent.Image, r.AgentImage), g.mesh.Spec.Agent.Port)
	if err != nil {
		return err
	}
	// An agent that stops takes its rules with it, so none is replaced before every node has its guard.
	if len(unguarded(nodes)) > 0 {
		agents, err := reconcile.Get(ctx, g.remote, agentconfig.Namespace, agentconfig.Name, &appsv1.DaemonSet{})
		if err != nil {
			return fmt.Errorf("reading the agents' DaemonSet: %w", err)
		}
		if agents != nil {
			objects = slices.DeleteFunc(objects, func(obj client.Object) bool {
				_, isDaemonSet := obj.(*appsv1.DaemonSet)
				return isDaemonSet
			})
		}
	}
	return g.apply(ctx, objects)
}
