//go:build bench

package fleet

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/bench/link"
	"github.com/werft-capi/werft/test/hetznersim"
)

const (
	// staleAfter is when werft-hetzner no longer labels a server without reading it again.
	staleAfter = 30 * time.Second
	// holdHook keeps a drained Machine's server.
	holdHook = clusterv1.PreTerminateDeleteHookAnnotationPrefix + "/bench"
)

func TestLoadBalancers(t *testing.T) {
	const workers = 2
	services := frame.Size(t, 20)
	c := newDefaultCluster(t, workers)
	c.restart() // So no full read of the project is due.
	frame.Take(t, link.Resting)
	addressed := c.watchAddresses()

	phase := c.measure()
	c.addServices(addressed, 1)
	took := time.Since(phase.began)
	c.awaitQuiet()
	frame.Report(t,
		figure.Number("Cloud requests for a Service with two ports, until it has its address", phase.workRequests()).Require(figure.AtMost(4)),
		figure.Duration("Time until it has its address", took),
	)

	c.addServices(addressed, services)
	c.awaitTargets(services, workers)
	frame.Report(t, figure.Number("Services", services))
	c.measureLeave(c.measureJoin(services, workers), services, workers)
}

func (c *cluster) watchAddresses() *arrivals {
	return watchArrivals(c.t, c.workload, &corev1.Service{}, func(s *corev1.Service) bool { return len(s.Status.LoadBalancer.Ingress) > 0 })
}

// addServices creates Services with two ports until there are that many, and returns once each has an address.
func (c *cluster) addServices(addressed *arrivals, total int) {
	c.t.Helper()
	for i := addressed.count(); i < total; i++ {
		require.NoError(c.t, c.workload.Client.Create(c.t.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("web-", i)},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Name: "http", Port: 80}, {Name: "https", Port: 443}}},
		}))
	}
	frame.Await(c.t, patience, "Services with an address", total, addressed.count)
}

// awaitTargets returns once the Services' load balancers each send both ports to that many servers, and all is quiet.
func (c *cluster) awaitTargets(services, targets int) {
	c.t.Helper()
	c.poll(fmt.Sprintf("load balancers with %d targets", targets), services, func() int {
		return len(slices.DeleteFunc(c.project().LoadBalancers, func(lb hetznersim.LoadBalancer) bool {
			return lb.Labels[infrav1.ServiceNameLabel] == "" || len(lb.Services) != 2 || len(lb.Backends) != targets
		}))
	})
	c.awaitQuiet()
}

// measureJoin adds a worker, and returns its name. Its Node becomes Ready only after its server has
// settled, so all requests from then on are the Services'.
func (c *cluster) measureJoin(services, workers int) string {
	before := c.machines.names(provisioned)
	phase := c.measure()
	c.scale(workers + 1)
	c.awaitRoutes(len(before) + 1)
	time.Sleep(staleAfter - time.Since(c.awaitQuiet()) + time.Second)
	name := c.machines.names(func(m machine) bool { return provisioned(m) && !slices.Contains(before, m.name) })[0]
	own, early := phase.workRequests(), c.requestsForTargets()

	phase = c.measure()
	c.makeReady(name)
	c.awaitTargets(services, workers+1)
	late := phase.workRequests()
	frame.Report(c.t,
		figure.Number("Cloud requests for them when a worker joins", early+late).Require(figure.AtMost(2)),
		figure.Number("The same, with its server", own+late),
	)
	return name
}

// measureLeave removes a worker. Its server stays until the drain has ended and all is quiet, so all requests until
// then are the Services'.
func (c *cluster) measureLeave(name string, services, workers int) {
	t := c.t
	leaving := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	annotate := func(annotations string) {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%s}}}`, annotations))
		require.NoError(t, c.management.Client.Patch(t.Context(), leaving, patch))
	}
	drained := watchArrivals(t, c.management, &clusterv1.Machine{}, func(m *clusterv1.Machine) bool {
		return conditions.GetReason(m, clusterv1.MachineDeletingCondition) == clusterv1.MachineDeletingWaitingForPreTerminateHookReason
	})
	annotate(fmt.Sprintf(`%q:"",%q:""`, clusterv1.DeleteMachineAnnotation, holdHook))
	phase := c.measure()
	c.scale(workers)
	frame.Await(t, patience, "drained Machines", 1, drained.count)
	c.awaitTargets(services, workers)
	early := phase.workRequests()

	phase = c.measure()
	annotate(fmt.Sprintf("%q:null", holdHook))
	frame.Await(t, patience, "Machines deleted", 1, c.machines.counter(gone))
	c.awaitQuiet()
	frame.Report(t,
		figure.Number("Cloud requests for them when a worker leaves", early+c.requestsForTargets()).Require(figure.AtMost(2)),
		figure.Number("The same, with its server's deletion", early+phase.workRequests()),
	)
}

// requestsForTargets counts the phase's requests that concern load balancers, or label a server.
func (c *cluster) requestsForTargets() int {
	return c.sim.Counts(hetznersim.Filter{Route: "* /load_balancer*"}).Total() + c.sim.Counts(hetznersim.Filter{Route: "PUT /servers/*"}).Total()
}
