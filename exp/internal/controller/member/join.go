package member

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/apply"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
	"github.com/werft-capi/werft/exp/internal/membership"
	"github.com/werft-capi/werft/exp/internal/policy"
	"github.com/werft-capi/werft/internal/hold"
)

func (r *Reconciler) join(ctx context.Context, m *meshv1.ClusterMeshMember) error {
	conn, err := r.Connector.Connect(ctx, m.Namespace, m.HeadscaleName())
	if err != nil {
		return err
	}
	owner, err := policy.OwnerOf(conn.Headscale)
	if err != nil {
		return err
	}
	m.Status.Tag = owner.Tag(m.Name)
	// Nodes come first: a deleted one must leave the tailnet whatever else is wrong.
	nodes, roll, nodesErr := r.syncNodes(ctx, conn, m)
	// No key is handed out before the policy confines its holder.
	if err := awaitPolicy(m); err != nil {
		return err
	}
	key, keyErr := r.ensureKey(ctx, m)
	if err := cmp.Or(nodesErr, keyErr); err != nil {
		return err
	}
	config, shadowing, err := r.agentConfig(ctx, conn, m, nodes)
	if err != nil {
		return err
	}
	config.AuthKey, config.Unregistered = key, roll.Unregistered
	if err := r.install(ctx, m, config, nodes); err != nil {
		return err
	}

	switch {
	case len(shadowing) > 0:
		return hold.New(meshv1.OverlappingCIDRReason,
			"its Nodes have addresses in the pod CIDR %s, which it therefore cannot reach: create that cluster with another range", frame.Names(shadowing))
	case conditions.GetReason(m, meshv1.PeersGrantedCondition) == meshv1.PolicyRejectedReason:
		return hold.New(meshv1.PolicyRejectedReason, "%s", conditions.GetMessage(m, meshv1.PeersGrantedCondition))
	case len(nodes) == 0:
		return hold.New(meshv1.NodesNotConnectedReason, "waiting for the cluster's first Node")
	case len(unguarded(nodes)) > 0:
		return hold.New(meshv1.NodesNotGuardedReason, "waiting for the guard on %s; if this lasts, see the pods of the cluster's DaemonSet %s/%s",
			frame.Names(unguarded(nodes)), agentconfig.Namespace, agentconfig.GuardName)
	case len(roll.Troubles) > 0:
		return hold.New(meshv1.NodesNotConnectedReason, "waiting for %s; if this lasts, see the pods in the cluster's namespace %s",
			frame.Names(roll.Troubles), agentconfig.Namespace)
	}
	return nil
}

func awaitPolicy(m *meshv1.ClusterMeshMember) error {
	applied := conditions.Get(m, meshv1.PolicyAppliedCondition)
	switch {
	case applied == nil || applied.ObservedGeneration != m.Generation:
		return hold.New(meshv1.PolicyPendingReason, "waiting for Headscale %s to add the cluster to its policy", m.HeadscaleName())
	case applied.Status != metav1.ConditionTrue:
		return hold.New(applied.Reason, "%s", applied.Message)
	}
	return nil
}

// agentConfig also returns the peers' ranges that it had to leave out.
func (r *Reconciler) agentConfig(ctx context.Context, conn *access.Connection, m *meshv1.ClusterMeshMember, nodes []corev1.Node) (agentconfig.Config, []string, error) {
	config := agentconfig.Config{
		ServerURL:   strings.TrimSuffix(string(conn.Headscale.Spec.URL), "/"),
		CA:          string(conn.CA),
		Tag:         string(m.Status.Tag),
		LocalRanges: agentconfig.Prefixes(slices.Concat(m.Spec.PodCIDRs, m.Spec.ServiceCIDRs)),
	}
	members, err := frame.List[*meshv1.ClusterMeshMember](ctx, r.Client, &meshv1.ClusterMeshMemberList{}, m.Namespace)
	var shadowing []string
	for _, peer := range membership.Peers(m, members) {
		for _, cidr := range agentconfig.Prefixes(peer.Spec.PodCIDRs) {
			// Cluster API does not know a cluster's node network, so admission cannot keep a peer's pods out of it.
			// Routing such a range would cut the nodes off from their load balancer, and so from any correction.
			if agentconfig.HoldsNode(cidr, nodes) {
				shadowing = append(shadowing, fmt.Sprintf("%s of Cluster %s", cidr, peer.Name))
			} else {
				config.PeerRanges = append(config.PeerRanges, cidr)
			}
		}
	}
	slices.SortFunc(config.PeerRanges, netip.Prefix.Compare)
	return config, shadowing, err
}

func (r *Reconciler) install(ctx context.Context, m *meshv1.ClusterMeshMember, config agentconfig.Config, nodes []corev1.Node) error {
	mesh := &meshv1.ClusterMesh{}
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: m.Spec.MeshRef.Name}, mesh); err != nil {
		return fmt.Errorf("reading the mesh: %w", err)
	}
	objects, err := agentconfig.Objects(config, cmp.Or(mesh.Spec.Agent.Image, r.AgentImage), mesh.Spec.Agent.Port)
	if err != nil {
		return err
	}
	remote, err := r.Clusters.GetUncachedClient(ctx, client.ObjectKeyFromObject(m))
	if err != nil {
		return unreachable(m)
	}
	if objects, err = adjustToGuards(ctx, remote, objects, nodes); err != nil {
		return fmt.Errorf("reading the agents' DaemonSet: %w", err)
	}
	// The pull secrets need the namespace, and come before the pods. A fault in them holds up nothing else.
	var pullErr error
	for _, obj := range objects {
		if pods, ok := obj.(*appsv1.DaemonSet); ok {
			pods.Spec.Template.Spec.ImagePullSecrets = pullSecretsOf(mesh)
		}
		if err := apply.Unowned(ctx, remote, obj); err != nil {
			return err
		}
		if _, ok := obj.(*corev1.Namespace); ok {
			pullErr = r.ensurePullSecrets(ctx, remote, mesh)
		}
	}
	return pullErr
}

func unreachable(m *meshv1.ClusterMeshMember) error {
	return hold.New(meshv1.ClusterUnreachableReason, "waiting for the API server of Cluster %s", m.Name)
}
