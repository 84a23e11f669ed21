//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/test/lab"
)

// meshPort differs from the one of `make up MESH=1`, whose lab this may run in.
const meshPort = 31443

// joinPair creates two clusters of the mesh flavor in one namespace, each with one control plane node and so many
// workers, and waits until the ClusterMesh "mesh" has connected all their nodes.
func joinPair(t *testing.T, workers int) (east, west *cluster) {
	t.Helper()
	_, err := lab.Start(t.Context(), lab.Options{Progress: os.Stderr, Mesh: true})
	require.NoError(t, err)
	east, west = generatePair(t, workers)

	stage(t, "two clusters join", func(t *testing.T) {
		require.NoError(t, env.CreateMesh(t.Context(), east.Namespace, meshPort))
		east.apply(t)
		west.apply(t)
		for _, c := range []*cluster{east, west} {
			c.awaitMachines(t, 1, workers)
			c.workload(t)
		}
		awaitMesh(t, east.Namespace, map[string]int32{"east": int32(1 + workers), "west": int32(1 + workers)})
		east.awaitAgentsReady(t)
		west.awaitAgentsReady(t)
	})
	return east, west
}

// awaitAgentsReady waits until every node runs the current agent, and so until its endpoints count in other members.
func (c *cluster) awaitAgentsReady(t *testing.T) {
	t.Helper()
	await(t, "the agents in "+c.Name, patience, func(ctx context.Context) error {
		_, err := c.kubectl(ctx, "rollout", "status", agentNamespace, agentDaemonSet, "--timeout=20s")
		return err
	})
}

// generatePair renders the clusters of joinPair.
func generatePair(t *testing.T, workers int) (east, west *cluster) {
	t.Helper()
	require.NoError(t, meshv1.AddToScheme(env.Client.Scheme()))
	spec := func(name, pods string) clusterSpec {
		return clusterSpec{name: name, flavor: "mesh", controlPlanes: 1, workers: workers, variables: map[string]string{"POD_CIDR": pods}}
	}
	east = generateCluster(t, spec("east", "10.1.0.0/16"))
	return east, east.generateNeighbour(t, spec("west", "10.2.0.0/16"))
}

// awaitMesh waits until the mesh has exactly these members, each with so many nodes connected.
func awaitMesh(t *testing.T, namespace string, nodes map[string]int32) {
	t.Helper()
	await(t, "mesh", patience, func(ctx context.Context) error {
		var mesh meshv1.ClusterMesh
		if err := env.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "mesh"}, &mesh); err != nil {
			return err
		}
		settled := len(mesh.Status.Members) == len(nodes) && conditions.IsTrue(&mesh, meshv1.ReadyCondition)
		for _, member := range mesh.Status.Members {
			n := nodes[member.Name]
			settled = settled && member.NodeCounts == meshv1.NodeCounts{Nodes: n, NodesOnline: n, RoutesApproved: n}
		}
		if !settled {
			return fmt.Errorf("%+v", mesh.Status.Members)
		}
		return nil
	})
}
