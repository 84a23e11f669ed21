package baremetal

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/test/caphtest"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

// TestAdoptionFromCAPH swaps the CRDs' schemas under stored objects, as switching providers does. So it does
// not run beside other tests, and all its cases are stored in one go.
func TestAdoptionFromCAPH(t *testing.T) {
	runAdoptions(t, map[string]adoptionCase{
		"hosts in each kind of state":                {store: storeHosts, check: adoptsEachState},
		"control planes behind a load balancer":      {store: storeControlPlanes, check: keepsTheTargets},
		"a manager that dies before it saves status": {store: storeHalfway, check: finishesAfterACrash},
	})
}

// adoptionCase has a step for each provider in turn.
type adoptionCase struct {
	// underWerft may be nil.
	underWerft func(*legacy)
	store      func(*legacy)
	check      func(*testing.T, *legacy)
}

func runAdoptions(t *testing.T, cases map[string]adoptionCase) {
	stored := map[string]*legacy{}
	for name, c := range cases {
		r := newRig(t)
		store := caphtest.Store{TB: t, Client: env.Client, Namespace: r.ns, AfterWerft: c.underWerft != nil}
		stored[name] = &legacy{rig: r, check: c.check, caph: store, servers: map[string]*server{}}
		if c.underWerft != nil {
			c.underWerft(stored[name])
		}
		r.setPaused(true)
	}
	caphtest.Beforehand(t, env.Client, func() {
		for name, c := range cases {
			c.store(stored[name])
		}
	})
	runConcurrently(t, stored, func(t *testing.T, l *legacy) {
		l.t = t
		l.awaitCache()
		l.sim.ResetRequests()
		l.check(t, l)
	})
}

// legacy is a paused cluster whose hosts CAPH looked after.
type legacy struct {
	*rig
	caph  caphtest.Store
	check func(*testing.T, *legacy)
	// servers are known by the name of their machine, if they have one.
	servers map[string]*server
}

// add stores a running server. left says what CAPH was doing with it.
func (l *legacy) add(name string, left caphtest.Host, changes ...func(*machineObject)) *server {
	s := l.addServer(sshhost.Hardware{Disks: []sshhost.Disk{{System: true, AuthorizedKeys: []string{l.key.public}}, {}}})
	require.NoError(l.t, s.WriteFile("/etc/hostname", "bm-"+name+"\n"))
	require.NoError(l.t, s.WriteFile("/etc/kubernetes/kubelet.conf", "credentials"))
	if left.State != "" || left.ProviderID != "" {
		l.addMachine(name, changes...)
	}
	return l.store(name, s, left)
}

// store writes what CAPH knows of a server, and of the machine with that name if there is one.
func (l *legacy) store(name string, s *server, left caphtest.Host) *server {
	left.Name, left.Server, left.Disks = s.object.Name, s.inRobot(), s.Disks
	if left.State != "" || left.ProviderID != "" {
		left.Cluster, left.Machine = "demo", name
	}
	if left.ProviderID != "" {
		left.ProviderID += fmt.Sprint(s.Ref.ID)
	}
	l.caph.Host(left)
	l.servers[name] = s
	return s
}

// awaitCache waits until the rig's cache, whose watches the swap has ended, shows what was stored.
func (l *legacy) awaitCache() {
	for name, s := range l.servers {
		s.annotate("seen", "true")
		if fresh(l.t, l.machine(name)) != nil {
			patchStatus(l.t, l.machine(name), `{}`)
		}
	}
}

func (l *legacy) machine(name string) *machineObject { return &machineObject{ObjectMeta: l.meta(name)} }

func (l *legacy) adoption(name string) string {
	return conditions.GetReason(fresh(l.t, l.machine(name)), infrav1.AdoptedCondition)
}

func storeHosts(l *legacy) {
	l.add("idle", caphtest.Host{})
	l.add("stranded", caphtest.Host{State: "provisioned"})
	l.add("rebooting", caphtest.Host{State: "provisioned", ProviderID: "hrobot://", Rebooting: true})
	l.caph.OldFinalizers = true
	l.add("running", caphtest.Host{State: "provisioned"})
	halfway := l.add("halfway", caphtest.Host{State: "registering"})
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(l.key.public))
	require.NoError(l.t, err)
	console := l.hosts.Robot.Client(robot.Credentials{User: hetznersim.DefaultRobotUser, Password: hetznersim.DefaultRobotPassword})
	require.NoError(l.t, console.ArmRescue(l.t.Context(), int(halfway.Ref.ID), "demo", key))
}

func adoptsEachState(t *testing.T, l *legacy) {
	running, rebooting, halfway, idle, stranded := l.servers["running"], l.servers["rebooting"], l.servers["halfway"], l.servers["idle"], l.servers["stranded"]
	stranded.edit(func(h *hostObject) { h.Spec.ConsumerRef = nil })
	edit(t, l.machine("stranded"), func(m *machineObject) { m.Finalizers = nil })
	l.delete(l.machine("stranded"))
	leftByCAPH := running.get().Spec.CAPHStatus

	l.until("the adoption", func() bool {
		return l.adoption("running") == clusterv1.ReadyReason && l.adoption("rebooting") == clusterv1.ReadyReason && l.adoption("halfway") == infrav1.NeedsReviewReason
	})
	assert.Equal(t, string(infrav1.HostProvisioned), running.condition(clusterv1.ReadyCondition).Reason)
	assert.Contains(t, halfway.condition(clusterv1.ReadyCondition).Message, "registering")
	assert.Empty(t, running.get().OwnerReferences)
	assert.Equal(t, []string{infrav1.HetznerBareMetalHostFinalizer}, running.get().Finalizers)
	machine := fresh(t, l.machine("running"))
	assert.True(t, machine.Status.Initialization.Done())
	assert.Equal(t, []string{infrav1.HetznerBareMetalMachineFinalizer}, machine.Finalizers)
	assert.Contains(t, machine.Status.Addresses, clusterv1.MachineAddress{Type: clusterv1.MachineHostName, Address: "bm-running"})
	assert.Zero(t, l.sim.Counts(hetznersim.Filter{}).Total(), "Robot is not needed")

	idle.await(string(infrav1.HostAvailable))
	hardware := idle.get().Status.Hardware
	assert.Equal(t, idle.Disks[1].WWN, hardware.Disks[1].WWN)
	assert.Equal(t, idle.IPv4.String(), hardware.NICs[0].Addresses[0])
	assert.Empty(t, idle.get().Finalizers)
	assert.Contains(t, stranded.await(string(infrav1.HostNeedsReview)), "without a machine")

	l.setPaused(false)
	for _, s := range []*server{running, rebooting} {
		l.until("the first contact", func() bool { return conditions.IsTrue(s.get(), infrav1.SSHKeyCurrentCondition) })
		assert.Len(t, s.record().Claim.System.HostKeys, 1)
	}
	assert.Equal(t, fmt.Sprint("hrobot://", rebooting.Ref.ID), l.provision(rebooting, l.machine("rebooting")).Spec.ProviderID)

	// A manifest that is applied in place of the object strips all that is not in it.
	running.edit(func(h *hostObject) {
		h.Annotations, h.Finalizers, h.Spec.ConsumerRef, h.Spec.CAPHStatus = nil, nil, nil, nil
	})
	l.reconcileTimes(3)
	assert.Equal(t, "running", running.get().Spec.ConsumerRef.Name)
	assert.Equal(t, infrav1.HostNeedsReview, halfway.record().State)
	assert.Zero(t, l.sim.Counts(hetznersim.Filter{Writes: true}).Total())

	for _, name := range []string{"running", "halfway"} {
		l.remove(l.machine(name))
		l.servers[name].assertNoClusterFiles()
		assert.Nil(t, l.servers[name].get().Spec.CAPHStatus)
		assert.Empty(t, l.servers[name].get().Finalizers)
	}
	assert.False(t, halfway.inRobot().RescueArmed, "the rescue system that CAPH activated")
	running.edit(func(h *hostObject) { h.Spec.CAPHStatus = leftByCAPH })
	l.reconcileTimes(2)
	assert.Equal(t, string(infrav1.HostAvailable), running.condition(clusterv1.ReadyCondition).Reason, "spec.status counts once")
	for name, s := range l.servers {
		assert.Equal(t, 1, s.inRobot().Boots, name)
	}

	// A host that CAPH gave up is installed unasked, whatever its name.
	idle.renameInRobot("some-former-machine")
	idle.edit(func(h *hostObject) { h.Labels = map[string]string{"idle": "true"} })
	l.provision(idle, l.addMachine("next", func(m *machineObject) { m.Spec.HostSelector.MatchLabels = idle.get().Labels }))
}

func storeControlPlanes(l *legacy) {
	controlPlane := func(m *machineObject) { m.Labels[clusterv1.MachineControlPlaneLabel] = "" }
	ips := []string{l.fleet.Add(hetznersim.RobotServer{Number: serverNumbers.Add(1)}, sshhost.Hardware{}).IPv4.String()} // The user's own target.
	for name, providerID := range map[string]string{"first": "hcloud://bm-", "second": "hrobot://"} {
		ips = append(ips, targetsOf(l.add(name, caphtest.Host{State: "provisioned", ProviderID: providerID}, controlPlane))...)
	}
	order := hcloud.LoadBalancerCreateOpts{
		Name: "front", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
		Labels:   map[string]string{"caph-cluster-demo": "owned"},
		Services: []hcloud.LoadBalancerCreateOptsService{{Protocol: "tcp", ListenPort: new(443), DestinationPort: new(6443)}},
	}
	for _, ip := range ips {
		order.Targets = append(order.Targets, hcloud.LoadBalancerCreateOptsTarget{Type: "ip", IP: hcloud.LoadBalancerCreateOptsTargetIP{IP: ip}})
	}
	console := hcloud.NewClient(hcloud.WithEndpoint(l.sim.CloudEndpoint()), hcloud.WithToken(hetznersim.DefaultToken))
	_, _, err := console.LoadBalancer.Create(l.t.Context(), order)
	require.NoError(l.t, err)
	edit(l.t, l.infra, func(c *infrav1.HetznerCluster) {
		c.Spec.ControlPlaneLoadBalancer = infrav1.LoadBalancerSpec{
			Enabled: true, Name: "front", Type: "lb11", Algorithm: "round_robin", Port: 6443,
		}
	})
	l.caph.Cluster("demo", caphtest.ResourcesOf("demo", l.sim.State().Project(hetznersim.DefaultProject)))
}

// targetsOf returns the addresses by which CAPH makes a host a target.
func targetsOf(s *server) []string {
	return []string{s.IPv4.String(), s.inRobot().IPv6.Addr().Next().String()}
}

// keepsTheTargets unpauses too early, and holds one machine back. Its addresses are then still CAPH's while
// the load balancer is reconciled.
func keepsTheTargets(t *testing.T, l *legacy) {
	targets := func() (ips []string) {
		for _, target := range l.sim.State().Project(hetznersim.DefaultProject).LoadBalancers[0].Targets {
			ips = append(ips, target.IP.String())
		}
		return ips
	}
	before, second := targets(), l.servers["second"]
	second.annotate(infrav1.RecordAnnotation, "damaged")
	l.setPaused(false)
	l.startManager()
	l.until("a reconcile of the load balancer", func() bool {
		return conditions.GetReason(fresh(t, l.infra), infrav1.LoadBalancerReadyCondition) == clusterv1.ReadyReason // CAPH's has no reason.
	})
	assert.Equal(t, infrav1.WaitingForMachinesReason, conditions.GetReason(fresh(t, l.infra), infrav1.AdoptedCondition))

	second.edit(func(h *hostObject) { delete(h.Annotations, infrav1.RecordAnnotation) })
	l.until("the adoption", func() bool { return conditions.IsTrue(fresh(t, l.infra), infrav1.AdoptedCondition) })
	l.until("Robot's answer", func() bool { return fresh(t, l.machine("first")).Status.Server.Datacenter != "" })
	assert.Equal(t, targetsOf(l.servers["first"])[1], fresh(t, l.machine("first")).Status.Server.IPv6)
	assert.Equal(t, 1, l.sim.Counts(hetznersim.Filter{Writes: true}).Total(), "one label")

	// The finalizer stands for the drain that comes first in a real deletion. A machine that is gone before its
	// cluster has seen it leave keeps its target until the health check fails.
	edit(t, l.machine("second"), func(m *machineObject) { m.Finalizers = append(m.Finalizers, "example.com/drain") })
	require.NoError(t, api.Delete(t.Context(), l.machine("second")))
	want := slices.DeleteFunc(before, func(ip string) bool { return slices.Contains(targetsOf(second), ip) })
	l.until("CAPH's target to go, and the user's to stay", func() bool { return slices.Equal(want, targets()) })
}

func storeHalfway(l *legacy) { l.add("halfway", caphtest.Host{State: "ensure-provisioned"}) }

func finishesAfterACrash(t *testing.T, l *legacy) {
	s := l.servers["halfway"]
	require.Empty(t, l.reconcileHosts())
	claim := s.record().Claim.ID
	patchStatus(t, s.object, `{"status":null}`)
	l.restart()
	assert.Contains(t, s.await(string(infrav1.HostNeedsReview)), "ensure-provisioned")
	assert.Equal(t, claim, s.get().Status.Record.Claim.ID)
}
