package cloud_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

const attachRoute = "POST /servers/{id}/actions/attach_to_network"

func (w *world) holdAttaches() {
	require.NoError(w.t, w.sim.SetAttachDelay("*", hetznersim.UntilReleased))
}

func (w *world) awaitServer(m *machine, status hetznersim.ServerStatus) (server hetznersim.Server) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		server = w.serverOf(c, m)
		assert.Equal(c, status, server.Status)
	})
	return server
}

// It registers a Node, so it does not run beside other tests.
func TestNodeWaitsForALateAttach(t *testing.T) {
	w := newWorld(t, watchful)
	w.holdAttaches()
	f := w.newFleet(spec(func(s *infrav1.HetznerClusterSpec) { s.InitializeNodes, s.HCloudNetwork.PodRoutes = true, true }))
	m := f.add(f.cluster.Namespace+"-late", controlPlane)
	server := w.awaitServer(m, hetznersim.ServerRunning)
	node := f.register(m.hcloud.Name, "10.0.128.0/24")
	f.connect()

	waits := func() {
		t.Helper()
		w.fullReads(2)
		w.blocked(m.hcloud, infrav1.ServerStartingReason)
		assert.Empty(t, read(w, t, m.hcloud).Spec.ProviderID)
		assert.Equal(t, node.ResourceVersion, read(w, t, node).ResourceVersion)
	}
	waits()
	w.restart() // The next manager does not know the create's actions.
	waits()

	require.NoError(t, w.sim.ReleaseAttach(server.ID))
	f.up()
	address := one(t, w.serverOf(t, m).PrivateNets).IP
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		assert.Contains(c, read(w, c, node).Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.String()})
		assert.Equal(c, address, one(c, one(c, p.Networks).Routes).Gateway)
		assert.Equal(c, address, one(c, one(c, p.LoadBalancers).Backends).Address)
	})
	assert.Zero(t, w.writes("POST /servers/{id}/actions/*"))
}

func TestAttachThatFailsAfterTheBootIsRepeatedOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	w.holdAttaches()
	w.inject("POST /servers", 1, hetznersim.Effect{FailAction: "action_failed", FailOnly: "attach_to_network"})
	f := w.newFleet()
	m := f.add("worker")
	require.NoError(t, w.sim.ReleaseAttach(w.awaitServer(m, hetznersim.ServerRunning).ID))
	f.up()

	server := w.serverOf(t, m)
	assert.Len(t, server.PrivateNets, 1)
	assert.Equal(t, 1, server.Boots)
	assert.Equal(t, 1, w.writes("POST /servers"))
	assert.Equal(t, 1, w.writes(attachRoute))
}

// Without an interface, cloud-init would get no user data.
func TestServerWithoutPublicAddressesStartsOnlyOnceItIsAttached(t *testing.T) {
	t.Parallel()
	for name, attaches := range map[string]int{"late attach": 0, "failed attach": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, watchful)
			w.holdAttaches()
			if attaches > 0 {
				w.inject("POST /servers", 1, hetznersim.Effect{FailAction: "action_failed", FailOnly: "attach_to_network"})
			}
			f := w.newFleet(withGateway)
			m := f.add("private", privateOnly)
			server := w.awaitServer(m, hetznersim.ServerOff)
			w.fullReads(2)
			assert.Zero(t, w.serverOf(t, m).Boots)

			require.NoError(t, w.sim.ReleaseAttach(server.ID))
			f.up()
			assert.Equal(t, 1, w.serverOf(t, m).Boots)
			assert.Equal(t, attaches, w.writes(attachRoute))
			assert.Equal(t, 1, w.writes("POST /servers/{id}/actions/poweron"))
		})
	}
}
