//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

// project is a snapshot of the simulated Hetzner project.
func project(t *testing.T) hetznersim.ProjectState {
	t.Helper()
	state, err := env.Sim().State(t.Context())
	require.NoError(t, err)
	return state.Project(hetznersim.DefaultProject)
}

// serversCreated counts every server that the project has ever been given.
func serversCreated(t *testing.T) int {
	t.Helper()
	counts, err := env.Sim().Counts(t.Context(), hetznersim.Filter{Route: "POST /servers"})
	require.NoError(t, err)
	return counts.WithStatus(http.StatusCreated)
}

func serverOf(t *testing.T, m clusterv1.Machine) hetznersim.Server {
	t.Helper()
	servers := project(t).Servers
	i := slices.IndexFunc(servers, func(s hetznersim.Server) bool { return fmt.Sprintf("hcloud://%d", s.ID) == m.Spec.ProviderID })
	require.GreaterOrEqual(t, i, 0, "Machine %s has no server %s", m.Name, m.Spec.ProviderID)
	return servers[i]
}

func (c *cluster) infrastructure(t *testing.T) *infrav1.HetznerCluster {
	t.Helper()
	var owner clusterv1.Cluster
	require.NoError(t, env.Client.Get(t.Context(), c.ObjectKey, &owner))
	key := c.ObjectKey
	key.Name = owner.Spec.InfrastructureRef.Name
	infra := &infrav1.HetznerCluster{}
	require.NoError(t, env.Client.Get(t.Context(), key, infra))
	return infra
}

// awaitRoutes waits until the network has a route to each Node's pods, and no other but spare ones.
func (c *cluster) awaitRoutes(t *testing.T) {
	t.Helper()
	status, workload := c.infrastructure(t).Status, c.workload(t)
	await(t, "one route per node", soon, func(ctx context.Context) error {
		var nodes corev1.NodeList
		if err := workload.Client.List(ctx, &nodes); err != nil {
			return err
		}
		want, have := map[string]string{}, map[string]string{}
		for _, node := range nodes.Items {
			if i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP }); i >= 0 {
				want[node.Spec.PodCIDR] = node.Status.Addresses[i].Address
			}
		}
		for _, network := range project(t).Networks {
			if network.ID == status.Network.ID {
				for _, route := range network.Routes {
					have[route.Destination.String()] = route.Gateway.String()
				}
			}
		}
		if status.Record.Network.SpareRoutes {
			addresses := slices.Collect(maps.Values(want))
			maps.DeleteFunc(have, func(_, gateway string) bool { return !slices.Contains(addresses, gateway) })
		}
		if len(want) != len(nodes.Items) || !maps.Equal(want, have) {
			return fmt.Errorf("the nodes need %v, the network has %v", want, have)
		}
		return nil
	})
}
