//go:build bench

package fleet

import (
	"sync"
	"testing"

	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/werft-capi/werft/test/bench/frame"
)

// census follows all Machines through a watch, so that counting them costs the API server nothing.
type census struct {
	mu sync.Mutex
	// all holds the deleted ones too.
	all map[string]machine
}

type machine struct {
	name, cluster string
	controlPlane  bool
	hasNode, gone bool
	// reason is that of its HCloudMachine's Ready condition.
	reason string
	// suspected says that its health check has found it unhealthy at some time.
	suspected bool
}

// watchMachines also passes each change to the further handlers.
func watchMachines(t *testing.T, api *frame.APIServer, further ...toolscache.ResourceEventHandler) *census {
	t.Helper()
	c := &census{all: map[string]machine{}}
	watch(t, api, &clusterv1.Machine{}, append(further, toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { c.see(obj, false) },
		UpdateFunc: func(_, obj any) { c.see(obj, false) },
		DeleteFunc: func(obj any) { c.see(obj, true) },
	})...)
	return c
}

func (c *census) see(obj any, gone bool) {
	if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		obj = missed.Obj
	}
	m, _ := obj.(*clusterv1.Machine)
	_, controlPlane := m.Labels[clusterv1.MachineControlPlaneLabel]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all[m.Name] = machine{
		name: m.Name, cluster: m.Spec.ClusterName, controlPlane: controlPlane, hasNode: m.Status.NodeRef.IsDefined(), gone: gone,
		reason:    conditions.GetReason(m, clusterv1.MachineInfrastructureReadyCondition),
		suspected: c.all[m.Name].suspected || conditions.IsFalse(m, clusterv1.MachineHealthCheckSucceededCondition),
	}
}

// names returns those of the Machines that match.
func (c *census) names(match func(machine) bool) (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, m := range c.all {
		if match(m) {
			names = append(names, name)
		}
	}
	return names
}

// counter returns a count of the Machines that match.
func (c *census) counter(match func(machine) bool) func() int {
	return func() int { return len(c.names(match)) }
}

func provisioned(m machine) bool { return m.hasNode && !m.gone }

func gone(m machine) bool { return m.gone }
