package baremetal

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/provider"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

func TestHostStaysATargetUntilItsMachineLeavesOrItIsFreeAndDown(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.delete(r.infra)
	r.infra = &infrav1.HetznerCluster{ObjectMeta: r.meta("demo"), Spec: r.infra.Spec}
	r.infra.Spec.ControlPlaneLoadBalancer = infrav1.LoadBalancerSpec{Enabled: true, Region: "fsn1", TargetAddressFamily: infrav1.AddressFamilyIPv4}
	r.create(r.infra)

	// As after the restore of an old backup: one running control plane has no objects, the host of another is on
	// record as free, and that of a third as a worker.
	spare, former := r.provisioned()
	r.remove(former)
	spare.edit(func(h *hostObject) { h.Spec.MaintenanceMode = new(true) })
	unknown := r.fleet.Add(hetznersim.RobotServer{Number: serverNumbers.Add(1)}, sshhost.Hardware{})
	worker := r.addServer(sshhost.Hardware{})
	r.provision(worker, r.addMachine("promoted"))
	known := r.addServer(sshhost.Hardware{})
	machine := r.provision(known, r.addMachine("cp", func(m *machineObject) { m.Labels[clusterv1.MachineControlPlaneLabel] = "" }))
	r.startManager(func(o *provider.Options) { o.Cloud.Timing.ResyncPeriod = time.Second })

	lb := func() hetznersim.LoadBalancer {
		return r.sim.State().Project(hetznersim.DefaultProject).LoadBalancers[0]
	}
	targetsAre := func(what string, want ...netip.Addr) {
		r.until(what, func() bool {
			status := fresh(t, r.infra).Status.ControlPlaneLoadBalancer
			return status != nil && conditions.IsTrue(fresh(t, r.infra), infrav1.LoadBalancerReadyCondition) &&
				slices.EqualFunc(want, status.Targets, func(ip netip.Addr, s infrav1.TargetStatus) bool { return s.IP == ip.String() }) &&
				slices.EqualFunc(want, lb().Targets, func(ip netip.Addr, target hetznersim.Target) bool { return target.IP == ip })
		})
	}
	targetsAre("the machine's target", known.IPv4)
	console := hcloud.NewClient(hcloud.WithEndpoint(r.sim.CloudEndpoint()), hcloud.WithToken(hetznersim.DefaultToken))
	for _, ip := range []netip.Addr{unknown.IPv4, spare.IPv4, worker.IPv4} {
		action, _, err := console.LoadBalancer.AddIPTarget(t.Context(), &hcloud.LoadBalancer{ID: lb().ID}, hcloud.LoadBalancerAddIPTargetOpts{IP: ip.AsSlice()})
		require.NoError(t, err)
		require.NoError(t, console.Action.WaitFor(t.Context(), action))
	}
	targetsAre("targets without a machine", known.IPv4, unknown.IPv4, spare.IPv4, worker.IPv4)

	r.remove(machine)
	targetsAre("the leaving machine's target to go", unknown.IPv4, spare.IPv4, worker.IPv4)

	for _, ip := range []netip.Addr{unknown.IPv4, spare.IPv4, worker.IPv4} {
		require.NoError(t, r.sim.SetTargetHealth(lb().ID, ip, 443, hetznersim.Unhealthy))
	}
	targetsAre("the targets of the free host and the worker to go", unknown.IPv4)
}
