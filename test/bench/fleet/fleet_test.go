//go:build bench

package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/bench/hollow"
	"github.com/werft-capi/werft/test/hetznersim"
)

func TestFleet100(t *testing.T) {
	c, size := newFleet(t, 100)
	c.measureCreation(size, targets{requests: figure.AtMost(1.5)})
	c.measureDeletion(size - 1)
}

func TestFleet500(t *testing.T) {
	const fullSize = 500
	var baseline time.Duration
	// All of a subtest's processes have ended when it returns.
	require.True(t, t.Run("Baseline", func(t *testing.T) { baseline = timeBaseline(t, frame.Size(t, fullSize)) }))
	c, size := newFleet(t, fullSize)
	took := c.measureCreation(size, targets{})
	frame.Report(t,
		figure.Duration("Time with providers that do nothing", baseline),
		figure.Quotient("Time against that", took, baseline).Aim(figure.AtMost(1.2)),
	)
	c.measureDeletion(size - 1)
}

func TestFleet1000(t *testing.T) {
	c, size := newLargeFleet(t, 1000)
	c.measureCreation(size, targets{requests: figure.AtMost(1.3), memory: figure.AtMost(100)})
	c.measureRestart(figure.AtMost(100))
	c.measureIdle(figure.AtMost(160))
	c.measureDrift()
}

func TestFleet3000(t *testing.T) {
	c, size := newLargeFleet(t, 3000)
	c.measureCreation(size, targets{requests: figure.AtMost(1.1), memory: figure.AtMost(150)})
}

// newFleet returns a plain cluster that is ready for its machines, and how many those are to be.
func newFleet(t *testing.T, fullSize int) (*cluster, int) {
	t.Helper()
	c := newWorld(t, hollow.Options{}).apply(plainTemplate, "fleet", hetznersim.DefaultProject)
	c.awaitClusters(1)
	return c, frame.Size(t, fullSize)
}

// newLargeFleet is newFleet for the flavor large.
func newLargeFleet(t *testing.T, fullSize int) (*cluster, int) {
	t.Helper()
	c := newWorld(t, hollow.Options{PodRange: largePodRange, PodNetwork: hollow.WireGuard}).apply(frame.LargeTemplate, "fleet", hetznersim.DefaultProject)
	c.awaitSetUp = c.watchSetUp()
	c.awaitClusters(1)
	return c, frame.Size(t, fullSize)
}

// targets are those that differ by fleet size. Each may be unset.
type targets struct {
	requests, memory figure.Bound
}

// timeCreation returns how long it takes until that many Machines have a Node.
func (c *cluster) timeCreation(size int) time.Duration {
	began := time.Now()
	c.grow(size)
	frame.Await(c.t, patience, "Machines with a Node", size, c.machines.counter(provisioned))
	return time.Since(began)
}

// measureCreation returns the time of timeCreation. Its other figures also cover what the providers do after that.
func (c *cluster) measureCreation(size int, want targets) time.Duration {
	t := c.t
	defer c.hetzner.Profile(t, "create")()
	writes := c.countWrites()
	phase := c.measure()
	took := c.timeCreation(size)
	if c.awaitSetUp != nil {
		c.awaitSetUp(size)
	}
	// A MachineSet whose request has timed out may have made a Machine too many, and deletes that a moment later.
	c.poll("a fleet without surplus Machines", 1, func() int { return 1 + size - c.machines.counter(func(m machine) bool { return !m.gone })() })
	c.awaitRest(c.hetzner, c.kubeadm)
	cpu, requests := phase.cpuUsed(), phase.requests()
	assert.Len(t, c.project().Servers, size)

	frame.Report(t,
		figure.Number("Machines in the fleet", size),
		figure.Number("Cloud requests to create them", requests.Total()),
		figure.Number("Cloud requests per machine created", each(requests.Total(), size)).Require(want.requests),
		refusals("creating", requests),
		figure.Duration("Time until all have a Node", took),
		figure.Memory("Peak memory of werft-hetzner while creating", c.hetzner.Usage(t).PeakMemory).Aim(want.memory),
		figure.Memory("Peak memory of werft-kubeadm while creating", c.kubeadm.Usage(t).PeakMemory),
		figure.Memory("Peak memory of Cluster API while creating", c.core.Usage(t).PeakMemory),
	)
	frame.Report(t, writes.figures(size)...)
	for _, party := range parties {
		frame.Report(t, figure.Latency("CPU per machine created: "+party, cpu[party]/time.Duration(size)))
	}
	frame.Report(t, figure.Quotient("CPU of werft-hetzner against Cluster API's", cpu[parties[0]], cpu[parties[2]]).Aim(figure.AtMost(0.17)))
	for _, process := range []frame.Process{c.management.Server, c.management.Etcd, c.workload.Server, c.workload.Etcd, frame.Self()} {
		t.Logf("peak memory of the %s: %d MiB", process.Name, process.Usage(t).PeakMemory>>20)
	}
	return took
}

// measureDeletion scales the workers to zero, so Cluster API drains and deletes each Node.
func (c *cluster) measureDeletion(workers int) {
	t := c.t
	defer c.hetzner.Profile(t, "delete")()
	phase := c.measure()
	c.scale(0)
	frame.Await(t, patience, "Machines deleted", workers, c.machines.counter(gone))
	c.awaitQuiet()
	requests := phase.requests()
	t.Logf("after %s, with CPU times of %v", time.Since(phase.began), phase.cpuUsed())
	assert.Len(t, c.project().Servers, 1, "only the control plane is left")
	frame.Report(t,
		figure.Number("Cloud requests per machine deleted", each(requests.Total(), workers)).Require(figure.AtMost(1.3)),
		refusals("deleting", requests),
	)
}
