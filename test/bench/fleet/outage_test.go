//go:build bench

package fleet

import (
	"net/http"
	"testing"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/bench/link"
	"github.com/werft-capi/werft/test/hetznersim"
)

const (
	outageLength = 10 * time.Minute
	// outageRequests are a list of each of five kinds, six retries in the first minute, and then one a minute. When a
	// kept connection drops, Go repeats the request by itself, which can add one in five.
	outageRequests = (5 + 6 + 9) * 5 / 4
)

// failures take turns in an outage. The first drops the connection.
var failures = []hetznersim.Effect{
	{Error: "unavailable", LoseReply: true},
	{Error: "unavailable"},
	{Error: "bad_gateway", HTML: true},
	{Error: "timeout"},
	{Error: "server_error", Status: http.StatusServiceUnavailable},
}

// TestOutage has Hetzner's API fail for ten minutes under a settled fleet. They count from the first failed request,
// so the manager knows of the outage for all of that time.
func TestOutage(t *testing.T) {
	c, size := newFleet(t, 300)
	c.grow(size)
	frame.Await(t, patience, "Machines with a Node", size, c.machines.counter(provisioned))
	c.awaitQuiet()
	frame.Take(t, link.Resting)

	phase := c.measure()
	c.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) hetznersim.Effect { return failures[r.Seq%len(failures)] }})
	c.poll("a failed request", 1, func() int { return c.sim.Counts(hetznersim.Filter{}).Total() })
	before := c.hetzner.APIWrites(t)
	time.Sleep(outageLength)
	writes, requests := c.hetzner.APIWrites(t)-before, phase.requests().Total()
	reported := c.machines.counter(func(m machine) bool { return m.reason == infrav1.HetznerUnreachableReason })()

	c.sim.SetHooks(hetznersim.Hooks{})
	ended := time.Now()
	frame.Await(t, patience, "Machines that are ready again", size, c.machines.counter(func(m machine) bool { return m.reason == clusterv1.ReadyReason }))
	frame.Report(t,
		figure.Number("Machines that report the outage", reported).Require(figure.AtLeast(float64(size))),
		// One write is the HetznerCluster's.
		figure.Number("Kubernetes writes per machine in the outage", each(writes-1, size)).Require(figure.AtMost(1)),
		figure.Number("Cloud requests in the outage", requests).Require(figure.AtMost(outageRequests)),
		figure.Duration("Time until all Machines were ready again", time.Since(ended)).Aim(figure.AtMost(90)),
	)
}
