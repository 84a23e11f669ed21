//go:build bench

package fleet

import (
	"slices"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/bench/link"
	"github.com/werft-capi/werft/test/hetznersim"
)

// quiet is how long nothing must be asked of Hetzner before a phase counts as over. Whatever comes even
// later counts towards the next phase.
const quiet = 5 * time.Second

// delayedReconciles outlasts a large cluster's debounce and one recheck. A queue's depth leaves out what waits for
// those, and its requests would be scaled to an hour as if they recurred.
const delayedReconciles = 55 * time.Second

// networkList is part of each periodic read of a project.
const networkList = "GET /networks"

// serverCounts returns the phase's requests in which werft-hetzner counts a project's running servers.
func (w *world) serverCounts(project string) []hetznersim.Request {
	return slices.DeleteFunc(w.sim.Requests(hetznersim.Filter{Project: project, Route: "GET /servers"}), func(r hetznersim.Request) bool {
		return !strings.Contains(r.URL, "status=running")
	})
}

// awaitQuiet returns the time of the phase's last Cloud request.
func (w *world) awaitQuiet() (last time.Time) {
	w.t.Helper()
	w.poll("silence towards Hetzner", 1, func() int {
		requests := w.sim.Requests(hetznersim.Filter{})
		if len(requests) == 0 {
			return 0
		}
		if last = requests[len(requests)-1].Time; time.Since(last) < quiet {
			return 0
		}
		return 1
	})
	return last
}

// restart replaces werft-hetzner, and returns once it has been through every object. The simulator's counts begin at
// its start.
func (w *world) restart() {
	t := w.t
	w.hetzner.Stop(t)
	w.sim.ResetRequests()
	w.hetzner.Start(t)
	defer w.hetzner.Profile(t, "restart")()
	w.awaitRest(w.hetzner)
}

// awaitRest returns once nothing is asked of Hetzner and the managers' queues are empty.
func (w *world) awaitRest(managers ...*frame.Manager) {
	w.t.Helper()
	w.poll("managers that have nothing left to do", len(managers), func() (resting int) {
		w.awaitQuiet()
		for _, m := range managers {
			if m.Metric(w.t, "workqueue_depth")+m.Metric(w.t, "controller_runtime_active_workers") == 0 {
				resting++
			}
		}
		return resting
	})
}

// measureRestart counts what a new manager asks until it has been through every machine.
func (w *world) measureRestart(memory figure.Bound) {
	t := w.t
	w.restart()
	time.Sleep(delayedReconciles)
	w.awaitRest(w.hetzner)
	frame.Report(t,
		figure.Number("Cloud requests after a restart", meter{world: w}.requests().Total()).Require(figure.AtMost(40)),
		figure.Number("Kubernetes writes after a restart", w.hetzner.APIWrites(t)).Require(figure.AtMost(0)),
		figure.Memory("Peak memory of werft-hetzner after a restart", w.hetzner.Usage(t).PeakMemory).Aim(memory),
	)
}

// measureIdle follows a restart.
func (w *world) measureIdle(want figure.Bound) {
	frame.Report(w.t, figure.Number("Cloud requests per idle hour", w.idleHour(hetznersim.DefaultProject)[hetznersim.DefaultProject]).Require(want))
}

// idleHour follows a restart, and returns each project's requests per hour. It counts one whole period, from the end of
// the restarted manager's read to the end of its next. The period is no multiple of the interval between counts of
// servers, so those are scaled by their own interval.
func (w *world) idleHour(projects ...string) map[string]float64 {
	t := w.t
	from := map[string]time.Time{}
	for _, project := range projects {
		lists := w.sim.Requests(hetznersim.Filter{Project: project, Route: networkList})
		require.NotEmpty(t, lists, "the networks of project %s were not listed after the restart", project)
		from[project] = lists[len(lists)-1].Time
	}
	phase := w.measure()
	frame.Take(t, link.Resting)
	for _, project := range projects {
		w.awaitRequest(hetznersim.Filter{Project: project, Route: networkList})
	}
	w.awaitQuiet()
	phase.requests()

	hourly := map[string]float64{}
	for _, project := range projects {
		period := w.sim.Requests(hetznersim.Filter{Project: project, Route: networkList})[0].Time.Sub(from[project])
		count := w.sim.Counts(hetznersim.Filter{Project: project}).Total()
		t.Logf("%s: %d requests in a period of %s", project, count, period)
		if polls := w.serverCounts(project); len(polls) > 1 {
			count -= len(polls)
			hourly[project] = float64(len(polls)-1) / polls[len(polls)-1].Time.Sub(polls[0].Time).Hours()
		}
		hourly[project] += float64(count) / period.Hours()
	}
	return hourly
}

// awaitRequest returns once the phase has had a matching request.
func (w *world) awaitRequest(filter hetznersim.Filter) {
	w.t.Helper()
	frame.Await(w.t, 10*time.Minute, filter.Route, 1, func() int { return w.sim.Counts(filter).Total() })
}

// measureDrift switches one server off and deletes another, as a person does in Hetzner's Console, and no Node tells.
// The worst moment for that is right after a count of the servers.
func (w *world) measureDrift() {
	t := w.t
	workers := w.machines.names(func(m machine) bool { return provisioned(m) && !m.controlPlane })
	off, deleted := workers[0], workers[1]
	servers := map[string]*hcloud.Server{}
	for _, server := range w.project().Servers {
		servers[server.Name] = &hcloud.Server{ID: server.ID}
	}
	// The simulator does not count this token's requests.
	console := hcloud.NewClient(hcloud.WithEndpoint(w.sim.CloudEndpoint()), hcloud.WithToken(w.sim.ConsoleToken(hetznersim.DefaultProject)))

	w.sim.ResetRequests()
	frame.Await(t, patience, "a count of the servers", 1, func() int { return len(w.serverCounts(hetznersim.DefaultProject)) })
	phase := w.measure()
	_, _, err := console.Server.Poweroff(t.Context(), servers[off])
	require.NoError(t, err)
	_, _, err = console.Server.DeleteWithResult(t.Context(), servers[deleted])
	require.NoError(t, err)

	shown := map[string]bool{} // A health check may replace a Machine that has shown it.
	frame.Await(t, patience, "Machines that show their drift", 2, func() int {
		for _, name := range w.machines.names(func(m machine) bool {
			return m.name == off && m.reason == infrav1.ServerNotRunningReason || m.name == deleted && m.reason == infrav1.ServerNotFoundReason
		}) {
			shown[name] = true
		}
		return len(shown)
	})
	frame.Report(t, figure.Duration("Time until a server switched off or deleted by hand shows", time.Since(phase.began)).Aim(figure.AtMost(75)))
	phase.requests()
}
