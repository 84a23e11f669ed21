package hcloud

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/hetznersim"
)

func TestOneRequestShowsAnyServerThatHasStopped(t *testing.T) {
	f, servers := largeProject(t)
	require.NoError(t, f.sim.GuestPowerOff(f.sim.State().Project(hetznersim.DefaultProject).Servers[10].Ref()))
	due := f.clock.Now()
	check := func() {
		f.CheckStoppedSince(due)
		f.runFor(2 * time.Second)
	}
	assert.Equal(t, 1, f.requests(check))
	assert.True(t, f.Servers().Get(servers[10].ID).Off())
	assert.Zero(t, f.requests(check), "that time has been covered")
}

func TestListOfABurstTellsWhetherAServerHasStopped(t *testing.T) {
	f, servers := largeProject(t)
	f.grow("first-", 30*time.Second)
	check := func(name string) int {
		f.requests(func() {
			f.CheckStoppedSince(f.clock.Now())
			f.grow(name, 12*time.Second)
		})
		return len(slices.DeleteFunc(f.sim.Requests(hetznersim.Filter{}), func(r hetznersim.Request) bool { return !strings.Contains(r.URL, "status=off") }))
	}
	assert.Zero(t, check("second-"))

	require.NoError(t, f.sim.GuestPowerOff(f.sim.State().Project(hetznersim.DefaultProject).Servers[10].Ref()))
	assert.Equal(t, 1, check("third-"))
	assert.True(t, f.Servers().Get(servers[10].ID).Off())
}
