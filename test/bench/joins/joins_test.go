//go:build bench

package joins

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
)

const limit = 10 * time.Minute

// settings are the same for both providers. At the default client rates, both would wait for the workload
// cluster's 20 requests a second. With the default 100 workers, a small machine's API server lets upstream's
// cache fall behind, and the conflicts that follow would make upstream look worse than it is.
var settings = []string{
	"--kubeadmconfig-concurrency=10", "--v=0",
	"--bootstrap-token-ttl=2h", // No token comes due, however slow the machine.
	"--kube-api-qps=2000", "--kube-api-burst=2000", "--clustercache-client-qps=2000", "--clustercache-client-burst=2000",
}

// cost is what a provider spent on all joins.
type cost struct {
	time, cpu time.Duration
	memory    int64
	requests  int
}

func TestBootstrap(t *testing.T) {
	joins := frame.Size(t, 1000)
	var theirs, ours cost
	require.True(t, t.Run("upstream", func(t *testing.T) { theirs = measure(t, frame.UpstreamKubeadm, joins) }))
	require.True(t, t.Run("werft", func(t *testing.T) { ours = measure(t, frame.Kubeadm, joins) }))

	ahead := figure.Below(1)
	frame.Report(t, figure.Number("Joins", joins),
		figure.Duration("Time until all have data", ours.time),
		figure.Duration("Time, upstream", theirs.time),
		figure.Quotient("Time against upstream's", ours.time, theirs.time).Aim(ahead),
		figure.Latency("CPU per join", ours.cpu/time.Duration(joins)),
		figure.Latency("CPU per join, upstream", theirs.cpu/time.Duration(joins)),
		figure.Quotient("CPU against upstream's", ours.cpu, theirs.cpu).Aim(ahead),
		figure.Memory("Peak memory", ours.memory),
		figure.Memory("Peak memory, upstream", theirs.memory),
		figure.Quotient("Peak memory against upstream's", ours.memory, theirs.memory).Aim(ahead),
		figure.Number("Kubernetes requests per join", float64(ours.requests)/float64(joins)).Require(figure.AtMost(7.5)),
		figure.Number("Kubernetes requests per join, upstream", float64(theirs.requests)/float64(joins)),
		figure.Quotient("Kubernetes requests against upstream's", ours.requests, theirs.requests),
	)
}

// measure gives a provider fresh API servers, and follows its joins from the Machine to the Node.
func measure(t *testing.T, provider frame.Provider, joins int) cost {
	c := newCluster(t, provider)
	manager := c.management.StartManager(t, provider, frame.Launch{Args: settings})

	// A first join waits for the connection to the workload cluster.
	require.NoError(t, c.createWorker(t.Context(), "first"))
	frame.Await(t, limit, "the first join", 1, c.withData)
	awaitRest(t, manager)

	requests, cpu := manager.APIRequests(t), manager.Usage(t).CPU
	stopProfile := manager.Profile(t, "joins")
	start := time.Now()
	each(t, joins, func(name string) error { return c.createWorker(t.Context(), name) })
	frame.Await(t, limit, "configs with data", joins+1, c.withData)
	took := time.Since(start)
	c.checkData(t, joins+1)

	each(t, joins, func(name string) error { return c.registerNode(t.Context(), name) })
	awaitRest(t, manager)
	usage := manager.Usage(t)
	stopProfile()
	for _, process := range []frame.Process{manager.Process, c.management.Server, c.management.Etcd, c.workload.Server, frame.Self()} {
		t.Logf("%s, since its start: %+v", process.Name, process.Usage(t))
	}
	if provider == frame.Kubeadm {
		require.Len(t, c.tokens(t), 1, "only the first worker still needs its token")
	}
	return cost{time: took, cpu: usage.CPU - cpu, memory: usage.PeakMemory, requests: manager.APIRequests(t) - requests}
}

// awaitRest returns once a manager has made no pass for two seconds, which is longer than upstream puts one
// off. It looks seldom, since a scrape costs the manager CPU.
func awaitRest(t *testing.T, manager *frame.Manager) {
	t.Helper()
	passes := -1.0
	frame.Await(t, limit, manager.Name+" at rest", 1, func() int {
		time.Sleep(2 * time.Second)
		before := passes
		if passes = manager.Metric(t, "controller_runtime_reconcile_total"); passes != before || manager.Metric(t, "controller_runtime_active_workers") > 0 {
			return 0
		}
		return 1
	})
}
