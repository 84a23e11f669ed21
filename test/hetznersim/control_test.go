package hetznersim_test

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/werft-capi/werft/test/hetznersim"
)

func TestClientSeesTheSameState(t *testing.T) {
	w := newWorld(t)
	w.furnish()
	c := sim.NewClient(w.CloudEndpoint())
	state, err := c.State(t.Context())
	require.NoError(t, err)
	assert.Equal(t, w.State().RobotServers, state.RobotServers)
	assert.Empty(t, w.project().Diff(state.Project(project)))

	next := make(chan sim.State)
	go func() {
		later, err := c.NextState(t.Context(), state.Revision)
		assert.NoError(t, err)
		next <- later
	}()
	require.NoError(t, w.RemoveServer(w.project().Servers[0].ID))
	assert.Empty(t, (<-next).Project(project).Servers)
}

func TestClientControlsTheSimulator(t *testing.T) {
	w := newWorld(t)
	w.furnish()
	c, ctx := sim.NewClient(w.URL()), t.Context()
	server, lb := w.project().Servers[0], w.project().LoadBalancers[0]

	require.NoError(t, c.SetTargetHealth(ctx, lb.ID, server.IPv4, 80, sim.Unhealthy))
	assert.Equal(t, sim.Unhealthy, w.project().LoadBalancers[0].Backends[0].Health[80])
	require.NoError(t, c.GuestReboot(ctx, server.Ref()))
	require.NoError(t, c.SetHung(ctx, server.Ref(), true))
	assert.Equal(t, sim.Power{On: true, Boots: server.Boots + 1, Graceful: true, Hung: true}, w.server(server.ID).Power)
	require.NoError(t, c.GuestPowerOff(ctx, server.Ref()))
	require.NoError(t, c.SetTiming(ctx, sim.Timing{DeleteServer: 100 * step}))
	w.do("DELETE /servers/%d", server.ID)
	assert.Equal(t, sim.ServerDeleting, w.server(server.ID).Status)
	require.NoError(t, c.Advance(ctx, 100*step))
	require.ErrorContains(t, c.RemoveServer(ctx, server.ID), "there is no server")

	require.NoError(t, c.SetOffer(ctx, "cx23", "", sim.Offer{SoldOut: true}))
	w.refuses("412 resource_unavailable", "%s", order("b", ""))
	require.NoError(t, c.SetQuota(ctx, project, sim.Quota{SharedCores: 1}))
	w.refuses("403 resource_limit_exceeded", "%s", order("b", ""))

	require.NoError(t, c.ResetRequests(ctx))
	always := sim.Fault{Times: sim.Always, Effect: sim.Effect{Error: "conflict"}}
	id, err := c.Inject(ctx, always)
	require.NoError(t, err)
	w.refuses("409 conflict", "GET /servers")
	require.NoError(t, c.RemoveFault(ctx, id))
	w.begin("GET /servers")
	w.inject(always)
	require.NoError(t, c.ClearFaults(ctx))
	w.begin("GET /servers")
	require.NoError(t, c.SetRateLimit(ctx, project, sim.RateLimit{Spent: 3600, Refill: time.Hour}))
	w.refuses("429 rate_limit_exceeded", "GET /servers")
	require.NoError(t, c.RevokeToken(ctx, sim.DefaultToken))
	w.refuses("401 unauthorized", "GET /servers")
	counts, err := c.Counts(ctx, sim.Filter{Project: project})
	require.NoError(t, err)
	assert.Equal(t, 4, counts.Total())
	assert.Equal(t, 5, lengthOf(c.Requests(ctx, sim.Filter{}))(w))

	require.NoError(t, c.AddProject(ctx, "other", "first"))
	require.NoError(t, c.AddToken(ctx, "other", sim.Token{Value: "second"}))
	key, err := c.AddSSHKey(ctx, "other", "key", publicKey)
	require.NoError(t, err)
	image, err := c.AddImage(ctx, "other", sim.Image{Architecture: "arm"})
	require.NoError(t, err)
	assert.Equal(t, sim.ProjectState{Name: "other", SSHKeys: []sim.SSHKey{key}, Images: []sim.Image{image}}, w.State().Project("other"))
	console, err := c.ConsoleToken(ctx, "other")
	require.NoError(t, err)
	for _, token := range []string{"first", "second", console} {
		assert.Equal(t, 1, lengthOf(w.client(token).SSHKey.All(ctx))(w))
	}

	require.NoError(t, c.AddRobotAccount(ctx, "user", "password"))
	host, err := c.AddRobotServer(ctx, sim.RobotServer{User: "user"})
	require.NoError(t, err)
	require.NoError(t, c.SetRescueHostKeys(ctx, host.Number, 1, []string{publicKey}))
	require.NoError(t, c.SpendRobotLimit(ctx, "user", "GET /robot/server", 200))
	_, err = w.robot("user", "password").ServerGetList()
	require.ErrorContains(t, err, "RATE_LIMIT_EXCEEDED")
	require.NoError(t, c.RemoveRobotServer(ctx, host.Number))
	assert.Len(t, w.State().RobotServers, 1)
}

func TestClientHasEveryControl(t *testing.T) {
	t.Parallel()
	inProcessOnly := []string{"Changed", "Close", "CloudEndpoint", "Load", "RobotEndpoint", "ServeHTTP", "SetHooks", "URL"}
	var missing []string
	for method := range reflect.TypeFor[*sim.Simulator]().Methods() {
		if _, ok := reflect.TypeFor[*sim.Client]().MethodByName(method.Name); !ok {
			missing = append(missing, method.Name)
		}
	}
	assert.Equal(t, inProcessOnly, missing)
}

func TestControlByHand(t *testing.T) {
	w := newWorld(t)
	post := func(operation, body string) string {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, w.URL()+"/control/"+operation, strings.NewReader(body))
		require.NoError(t, err)
		resp, err := w.http.Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		return resp.Status + " " + strings.TrimSpace(string(text))
	}
	assert.Equal(t, "200 OK 1", post("inject", `{"fault":{"route":"POST /servers","error":"unavailable"}}`))
	w.refuses("503 unavailable", "%s", order("a", ""))
	assert.Equal(t, "200 OK null", post("set-quota", `{"quota":{"servers":1}}`))
	assert.Contains(t, post("inject", `{"fault":{"rout":"POST /servers"}}`), `unknown field "rout"`)
	assert.Contains(t, post("explode", ""), `unknown control operation "explode"`)
}
