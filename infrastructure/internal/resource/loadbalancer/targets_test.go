package loadbalancer

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
)

var address = netip.MustParseAddr("192.0.2.1")

// machine returns a bare-metal machine at address.
func machine(name string, controlPlane bool) machineindex.Machine {
	obj := &infrav1.HetznerBareMetalMachine{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if controlPlane {
		obj.Labels = map[string]string{clusterv1.MachineControlPlaneLabel: ""}
	}
	return machineindex.Machine{Object: obj, TargetIPs: []netip.Addr{address}}
}

func TestChooseTargets(t *testing.T) {
	type states = []MachineState
	starting, healthy, leaving := MachineState{}, MachineState{Healthy: true}, MachineState{Leaving: true, Healthy: true}
	for name, test := range map[string]struct {
		machines states
		// on and want are indexes into machines.
		on, want    []int64
		awaitHealth bool
	}{
		"the first joins at once":                  {machines: states{starting}, awaitHealth: true, want: []int64{0}},
		"a further one waits under a TCP check":    {machines: states{healthy, starting}, on: []int64{0}, awaitHealth: true, want: []int64{0}},
		"a further one joins under an HTTP check":  {machines: states{healthy, starting}, on: []int64{0}, want: []int64{0, 1}},
		"one that turns unhealthy is Hetzner's":    {machines: states{healthy, starting}, on: []int64{0, 1}, awaitHealth: true, want: []int64{0, 1}},
		"a leaving one goes":                       {machines: states{leaving, healthy}, on: []int64{0, 1}, want: []int64{1}},
		"a leaving one stays until another serves": {machines: states{leaving, starting}, on: []int64{0}, awaitHealth: true, want: []int64{0, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			targets := func(indexes ...int64) (list []hcloud.Target) {
				for _, i := range indexes {
					list = append(list, hcloud.Target{ServerID: 100 + i})
				}
				return list
			}
			var candidates []candidate
			for i, state := range test.machines {
				candidates = append(candidates, candidate{MachineState: state, targets: targets(int64(i))})
			}
			assert.Equal(t, targets(test.want...), chooseTargets(&hcloud.LoadBalancer{Targets: targets(test.on...)}, candidates, test.awaitHealth))
		})
	}
}

func TestUnwantedIPTargetGoesOnlyForAReason(t *testing.T) {
	worker, controlPlane := []machineindex.Machine{machine("a", false)}, []machineindex.Machine{machine("a", true)}
	for name, test := range map[string]struct {
		machines                               []machineindex.Machine
		borrowed, recorded, leaving, unhealthy bool
		obsolete                               bool
	}{
		"a missing machine is no reason":       {},
		"its machine was seen leaving":         {leaving: true, obsolete: true},
		"its control plane does not want it":   {machines: controlPlane, obsolete: true},
		"a worker's stays while it is healthy": {machines: worker},
		"a worker's goes once it is not":       {machines: worker, unhealthy: true, obsolete: true},
		"the user's own stays":                 {machines: controlPlane, borrowed: true},
		"ours goes from the user's":            {machines: controlPlane, borrowed: true, recorded: true, obsolete: true},
	} {
		t.Run(name, func(t *testing.T) {
			s, lb := &resource.Scope{Hetzner: &infrav1.HetznerCluster{}, Machines: test.machines, Record: &record.Store{}}, &hcloud.LoadBalancer{}
			s.Hetzner.Status.ControlPlaneLoadBalancer = &infrav1.LoadBalancerStatus{Targets: []infrav1.TargetStatus{{IP: address.String(), Leaving: test.leaving}}}
			if test.borrowed {
				s.Hetzner.Spec.ControlPlaneLoadBalancer.Name = "shared"
			}
			if test.recorded {
				s.Record.LoadBalancer.IPTargets = []string{address.String()}
			}
			if test.unhealthy {
				lb.Unhealthy = []netip.Addr{address}
			}
			obsolete, err := isObsolete(t.Context(), s, lb, hcloud.Target{IP: address})
			require.NoError(t, err)
			assert.Equal(t, test.obsolete, obsolete)
		})
	}
}
