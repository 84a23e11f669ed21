package cloud_test

import (
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/caphtest"
	"github.com/werft-capi/werft/test/hetznersim"
)

// legacy is a paused cluster that CAPH made, in a world whose manager has yet to start.
type legacy struct {
	*fleet
	caph     caphtest.Store
	template *infrav1.HCloudMachineTemplate
	// empty is the project before CAPH made anything.
	empty    hetznersim.ProjectState
	namesake *fleet
}

func newLegacy(t *testing.T) *legacy {
	w := newIdleWorld(t, watchful)
	return &legacy{fleet: w.draft(w.namespaces[0], "demo"), caph: caphtest.Store{TB: t, Client: env.Client, Namespace: w.namespaces[0]}, empty: w.project()}
}

func caphLabels() map[string]string { return map[string]string{"caph-cluster-demo": "owned"} }

func paused(f *fleet) { f.cluster.Spec.Paused = new(true) }

func (f *fleet) unpause() {
	f.t.Helper()
	edit(f.world, f.cluster, func(c *clusterv1.Cluster) { c.Spec.Paused = nil })
}

// store makes a network, a placement group, a load balancer and two servers, and their objects.
func (l *legacy) store() {
	ctx := l.t.Context()
	network, _, err := l.console.Network.Create(ctx, hcloud.NetworkCreateOpts{
		Name: "demo", IPRange: ipNet("10.0.0.0/16"), Labels: caphLabels(),
		Subnets: []hcloud.NetworkSubnet{{Type: "cloud", IPRange: ipNet("10.0.0.0/24"), NetworkZone: "eu-central"}},
	})
	require.NoError(l.t, err)
	_, _, err = l.console.PlacementGroup.Create(ctx, hcloud.PlacementGroupCreateOpts{Name: "demo-spread", Type: "spread", Labels: caphLabels()})
	require.NoError(l.t, err)
	cp, worker := l.createServer("cp", infrav1.MachineTypeControlPlane), l.createServer("worker", infrav1.MachineTypeWorker)
	var lb hcloud.LoadBalancerCreateResult
	l.byHand(func() (action *hcloud.Action, response *hcloud.Response, err error) {
		lb, response, err = l.console.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{
			Name: "demo-kube-apiserver-x7k2p", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
			Labels: caphLabels(), Network: network,
			Services: []hcloud.LoadBalancerCreateOptsService{{Protocol: "tcp", ListenPort: new(443), DestinationPort: new(6443)}},
		})
		return lb.Action, response, err
	})
	l.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		return l.console.LoadBalancer.AddServerTarget(ctx, lb.LoadBalancer, hcloud.LoadBalancerAddServerTargetOpts{Server: &hcloud.Server{ID: cp.ID}, UsePrivateIP: new(true)})
	})

	made := caphtest.ResourcesOf("demo", l.project())
	l.apply(paused, spec(func(s *infrav1.HetznerClusterSpec) {
		s.ControlPlaneEndpoint.Host = made.LoadBalancer.IPv4.String()
		s.HCloudPlacementGroups = []infrav1.PlacementGroupSpec{{Name: "spread"}}
	}))
	editStatus(l.world, l.cluster, func(c *clusterv1.Cluster) { c.Status.Initialization.InfrastructureProvisioned = new(true) })
	l.add("cp", controlPlane, spread)
	l.add("worker", spread)
	l.template = &infrav1.HCloudMachineTemplate{ObjectMeta: *l.hetzner.ObjectMeta.DeepCopy()}
	l.template.ResourceVersion, l.template.Spec.Template.Spec = "", l.machines[0].hcloud.Spec
	l.create(l.template)

	l.caph.Cluster("demo", made)
	l.caph.CloudMachine("cp", cp)
	l.caph.CloudMachine("worker", worker)
	l.caph.CloudMachineTemplate(l.template.Name)
	l.caph.Secret(l.secret.Name, l.hetzner)
}

func (l *legacy) createServer(name, machineType string) hetznersim.Server {
	made, labels := caphtest.ResourcesOf("demo", l.project()), caphLabels()
	labels["machine.caph-name"], labels["machine_type"] = name, machineType
	result, _, err := l.console.Server.Create(l.t.Context(), hcloud.ServerCreateOpts{
		Name: name, Labels: labels, ServerType: &hcloud.ServerType{Name: "cpx22"}, Image: &hcloud.Image{Name: "ubuntu-24.04"}, Location: &hcloud.Location{Name: "fsn1"},
		Networks: []*hcloud.Network{{ID: made.Network.ID}}, PlacementGroup: &hcloud.PlacementGroup{ID: made.PlacementGroups[0].ID},
	})
	require.NoError(l.t, err)
	require.NoError(l.t, l.console.Action.WaitFor(l.t.Context(), append(result.NextActions, result.Action)...))
	servers := l.project().Servers
	return servers[len(servers)-1]
}

func (l *legacy) adopted() {
	l.t.Helper()
	l.condition(l.hetzner, infrav1.AdoptedCondition, clusterv1.ReadyReason)
}

// assertStamped checks that the project holds what store made, with CAPH's label and the cluster's owner ID.
func (l *legacy) assertStamped() {
	l.t.Helper()
	p, ownerID := l.project(), l.ownerID()
	require.NotEmpty(l.t, ownerID)
	require.Len(l.t, p.Servers, 2)
	for _, meta := range []hetznersim.Meta{one(l.t, p.Networks).Meta, one(l.t, p.LoadBalancers).Meta, one(l.t, p.PlacementGroups).Meta, p.Servers[0].Meta, p.Servers[1].Meta} {
		assert.Subset(l.t, meta.Labels, map[string]string{"caph-cluster-demo": "owned", infrav1.OwnerLabel: ownerID}, meta.Name)
	}
}

func (l *legacy) assertNothingIsLeft() {
	l.t.Helper()
	l.down()
	assert.Empty(l.t, l.empty.Diff(l.project()))
	l.eventually(func(c *assert.CollectT) { assert.Empty(c, read(l.world, c, l.secret).Finalizers) })
}
