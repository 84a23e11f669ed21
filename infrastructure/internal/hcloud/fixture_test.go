package hcloud

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/log"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
)

var (
	epoch     = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	notFound  = hetznersim.Effect{Error: "not_found"}
	emptyList = hetznersim.Effect{EmptyList: true}
)

// tickingClock is a fake clock that never gives the same time twice, since the inventory orders its reads by time.
type tickingClock struct{ *clocktesting.FakeClock }

func (c tickingClock) Now() time.Time {
	c.Step(time.Nanosecond)
	return c.FakeClock.Now()
}

// fixture is a project whose rounds the test runs itself, on a fake clock. The simulator's actions end only when
// the test moves its clock too. So every request count is exact.
type fixture struct {
	*Project
	t       *testing.T
	sim     *hetznersim.Simulator
	clock   tickingClock
	changes []Change
	logs    []string
}

func newFixture(t *testing.T) *fixture {
	sim, err := hetznersim.Start(hetznersim.Options{Timing: hetznersim.Timing{Action: 10 * time.Minute}})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	f := &fixture{t: t, sim: sim, clock: tickingClock{clocktesting.NewFakeClock(epoch)}}
	f.restart()
	return f
}

// replaceProject starts anew, with nothing read.
func (f *fixture) replaceProject() {
	// Without keep-alive, Go does not quietly repeat a read whose reply was lost.
	options := NewPool(Options{Endpoint: f.sim.CloudEndpoint(), Clock: f.clock, Transport: &http.Transport{DisableKeepAlives: true}}).options
	f.Project = newProject(hetznersim.DefaultToken, options, func(c Change) { f.changes = append(f.changes, c) }, func() {})
	f.log = funcr.New(func(_, line string) { f.logs = append(f.logs, line) }, funcr.Options{})
}

func (f *fixture) restart() {
	f.replaceProject()
	f.resync()
}

func (f *fixture) resync() {
	f.schedule.resyncAt = f.clock.Now()
	f.step()
}

// step runs a round in which, if there is a burst, its poll is due.
func (f *fixture) step() {
	f.burst.nextPoll = time.Time{}
	f.stepAtOnce()
}

// stepAtOnce runs a round that has to succeed.
func (f *fixture) stepAtOnce() {
	f.round(WithPriority(f.t.Context(), PriorityHigh))
	require.Zero(f.t, f.schedule.stopped)
	for _, r := range f.readers {
		require.Nil(f.t, r.err)
	}
}

// runFor lets time pass, and runs the rounds that the background loop would.
func (f *fixture) runFor(d time.Duration) {
	ctx := log.IntoContext(WithPriority(f.t.Context(), PriorityHigh), f.log)
	for end := f.clock.Now().Add(d); f.clock.Now().Before(end); {
		if wait := f.untilNextRound(); wait > 0 {
			f.clock.Step(max(0, min(wait, end.Sub(f.clock.Now()))))
		} else {
			f.round(ctx)
		}
	}
}

// finish lets all actions end, and runs a round.
func (f *fixture) finish() {
	f.sim.Advance(time.Hour)
	f.step()
}

// requests returns the number of requests that work makes.
func (f *fixture) requests(work func()) int {
	f.sim.ResetRequests()
	work()
	return f.sim.Counts(hetznersim.Filter{}).Total()
}

func (f *fixture) fault(route string, times int, effect hetznersim.Effect) {
	_, err := f.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Route: route}, Times: times, Effect: effect})
	require.NoError(f.t, err)
}

// inject has the next request to a route fail.
func (f *fixture) inject(route, code string) { f.fault(route, 1, hetznersim.Effect{Error: code}) }

// contextOf returns the context of a machine's reconcile.
func (f *fixture) contextOf(machine string) context.Context {
	return log.IntoContext(f.t.Context(), f.log.WithValues("HCloudMachine", machine))
}

func (f *fixture) order(name string, adjust ...func(*ServerSpec)) (reconcile.Result, error) {
	image, err := f.Image(f.t.Context(), "ubuntu-24.04", hcloudgo.ArchitectureX86)
	require.NoError(f.t, err)
	spec := ServerSpec{
		Name: name, Labels: Labels{infrav1.OwnerLabel: "owner"}, Location: "fsn1", ImageID: image, IPv4: true,
		Type: &ServerType{Name: "cpx22", Cores: 2, Architecture: hcloudgo.ArchitectureX86, cpuType: hcloudgo.CPUTypeShared},
	}
	for _, change := range adjust {
		change(&spec)
	}
	return f.CreateServer(f.contextOf(name), spec)
}

func (f *fixture) orderMany(count int) []*Server {
	for i := range count {
		require.True(f.t, accepted(f.order(fmt.Sprintf("server-%d", i))))
	}
	f.finish()
	return f.Servers().Owned("owner")
}

func accepted(result reconcile.Result, err error) bool {
	return err == nil && AcceptedChange(result) != ""
}

func errOf(_ reconcile.Result, err error) error { return err }
