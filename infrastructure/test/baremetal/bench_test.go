//go:build bench

package baremetal

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/provider"
	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

// TestBareMetal installs blank servers all at once, and then gives them back.
func TestBareMetal(t *testing.T) {
	const limit = 15 * time.Minute
	hosts := frame.Size(t, 50)
	r := newRig(t)
	var servers []*server
	for i := range hosts {
		// Half of the servers offer no software reset, and so begin with the next method.
		offer := [][]string{{"sw", "hw", "man"}, {"power", "hw", "man"}}[i%2]
		servers = append(servers, r.addServerAs(hetznersim.RobotServer{ResetTypes: offer}, sshhost.Hardware{}))
	}
	for i := range hosts {
		r.addMachine(fmt.Sprint("worker-", i))
	}
	requests := func(route string) int { return r.sim.Counts(hetznersim.Filter{Route: route}).Total() }
	const all = "* /robot/*"
	perHost := func(n int) float64 { return float64(n) / float64(hosts) }

	r.startManager(func(o *provider.Options) {
		endpoint := o.BareMetal.RobotEndpoint
		o.AddFlags(pflag.NewFlagSet("defaults", pflag.PanicOnError))
		o.BareMetal.RobotEndpoint, o.BareMetal.Install = endpoint, install.Options{Dial: r.fleet.Dial}
	})
	frame.Await(t, limit, "ready machines", hosts, func() (ready int) {
		found := r.pool()
		for _, h := range found.Hosts {
			require.NotEqual(t, infrav1.WaitingForBudgetReason, conditions.GetReason(&h, clusterv1.ReadyCondition), conditions.GetMessage(&h, clusterv1.ReadyCondition))
			require.Nil(t, h.Status.LastFailure)
		}
		for _, machine := range found.Machines {
			if machine.Status.Initialization.Done() {
				ready++
			}
		}
		return ready
	})
	for _, s := range servers {
		assert.Equal(t, 1, s.Installs())
	}
	toInstall := requests(all)

	for _, machine := range r.pool().Machines {
		r.delete(&machine)
	}
	frame.Await(t, limit, "released hosts", hosts, func() int { return hosts - len(r.pool().Machines) })

	t.Logf("%+v", r.sim.Counts(hetznersim.Filter{Route: all}))
	frame.Report(t,
		figure.Number("Hosts installed at once", hosts),
		figure.Number("Robot requests per host installed", perHost(toInstall)).Require(figure.AtMost(9)),
		figure.Number("Robot requests per host released", perHost(requests(all)-toInstall)).Require(figure.AtMost(1)),
		figure.Number("Requests that Robot refused for a limit", r.sim.Counts(hetznersim.Filter{Route: all}).WithStatus(http.StatusForbidden)).Require(figure.AtMost(0)),
		figure.Number("Requests to /server", requests("* /robot/server/*")).Require(figure.AtMost(200)),
		figure.Number("Requests to /boot", requests("* /robot/boot/*")).Require(figure.AtMost(500)),
		figure.Number("Requests to /key", requests("* /robot/key")).Require(figure.AtMost(200)),
		figure.Number("Reads of /reset", requests("GET /robot/reset/*")).Require(figure.AtMost(500)),
		figure.Number("Resets", requests("POST /robot/reset/*")).Require(figure.AtMost(50)),
	)
}
