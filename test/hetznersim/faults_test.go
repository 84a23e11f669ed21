package hetznersim_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/werft-capi/werft/test/hetznersim"
)

func TestFaultsOnCreate(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		effect            sim.Effect
		reply, action     string
		exists, isRunning bool
	}{
		"error before":       {effect: sim.Effect{Error: "unavailable"}, reply: "(unavailable"},
		"proxy's page":       {effect: sim.Effect{Error: "bad_gateway", HTML: true}, reply: "status code 502"},
		"lost request":       {effect: sim.Effect{Error: "unavailable", LoseReply: true}, reply: "EOF"},
		"error after":        {effect: sim.Effect{ErrorAfter: "timeout"}, reply: "(timeout", exists: true, isRunning: true},
		"lost reply":         {effect: sim.Effect{LoseReply: true}, reply: "EOF", exists: true, isRunning: true},
		"failed action":      {effect: sim.Effect{FailAction: "resource_unavailable"}, action: "resource_unavailable"},
		"server that is off": {effect: sim.Effect{StayOff: true}, exists: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			before := w.project()
			w.inject(sim.Fault{Filter: sim.Filter{Route: "POST /servers"}, Effect: tc.effect})
			created, _, err := w.cloud.Server.Create(t.Context(), serverOpts("a"))
			w.settle()
			switch {
			case tc.reply != "":
				require.ErrorContains(t, err, tc.reply)
			case tc.action != "":
				require.ErrorContains(t, w.cloud.Action.WaitFor(t.Context(), created.Action), tc.action)
			default:
				require.NoError(t, w.cloud.Action.WaitFor(t.Context(), created.NextActions...))
			}
			assert.Equal(t, tc.effect.LoseReply, w.Requests(sim.Filter{})[0].Lost)
			if tc.exists {
				assert.Equal(t, tc.isRunning, w.project().Servers[0].On)
			} else {
				assert.Empty(t, before.Diff(w.project()))
			}
			assert.True(t, w.server(w.addServer("b", "")).On, "a fault fires once")
		})
	}
}

func TestFailedActionHasNoEffect(t *testing.T) {
	w := newWorld(t)
	network, server, lb := w.addNetwork("a", 0), w.addServer("a", ""), w.addLoadBalancer("a", "")
	before := w.project()
	w.inject(sim.Fault{Effect: sim.Effect{FailAction: "action_failed"}, Times: sim.Always})
	w.do("DELETE /servers/%d", server)
	w.do("DELETE /load_balancers/%d", lb)
	w.do("POST /servers/%d/actions/poweroff", server)
	w.do("POST /servers/%d/actions/create_image", server)
	w.do(`POST /servers/%d/actions/attach_to_network {"network":%d}`, server, network)
	w.do(`POST /networks/%d/actions/delete_subnet {"ip_range":"10.0.0.0/24"}`, network)
	w.do(`POST /volumes {"name":"a","size":10,"server":%d}`, server)
	w.addLoadBalancer("b", `"network":%d`, network)
	assert.Empty(t, before.Diff(w.project()))
}

func TestOneActionOfARequestFails(t *testing.T) {
	w := newWorld(t)
	network := w.addNetwork("a", 0)
	failing := func(command string) sim.Server {
		w.inject(sim.Fault{Effect: sim.Effect{FailAction: "action_failed", FailOnly: command}})
		id := w.addServer("a", `"networks":[%d]`, network)
		defer w.do("DELETE /servers/%d", id)
		return w.server(id)
	}
	server := failing("start_server")
	assert.Equal(t, sim.ServerOff, server.Status)
	assert.Len(t, server.PrivateNets, 1)
	server = failing("attach_to_network")
	assert.Equal(t, sim.ServerRunning, server.Status)
	assert.Empty(t, server.PrivateNets)
	assert.Equal(t, []string{"create_server", "start_server", "attach_to_network"}, w.Requests(sim.Filter{Route: "POST /servers"})[0].Actions)

	w.inject(sim.Fault{Effect: sim.Effect{FailAction: "action_failed"}})
	w.do(`POST /firewalls {"name":"a","rules":[{"direction":"in","protocol":"icmp","source_ips":["0.0.0.0/0"]}]}`)
	assert.Empty(t, w.project().Firewalls[0].Rules)
}

func TestListIsEmptyOnce(t *testing.T) {
	w := newWorld(t)
	w.addNetwork("a", 0)
	w.inject(sim.Fault{Effect: sim.Effect{EmptyList: true}})
	for want := range 2 {
		networks, err := w.cloud.Network.All(t.Context())
		require.NoError(t, err)
		assert.Len(t, networks, want)
	}
}

func TestFaultChoosesItsRequests(t *testing.T) {
	w := newWorld(t)
	w.inject(sim.Fault{Filter: sim.Filter{Route: "GET /locations*"}, Nth: 2, Times: 2, Effect: sim.Effect{Error: "conflict"}})
	w.inject(sim.Fault{Filter: sim.Filter{Project: "other"}, Effect: sim.Effect{Error: "server_error"}})
	always := w.inject(sim.Fault{Filter: sim.Filter{Writes: true}, Times: sim.Always, Effect: sim.Effect{Error: "maintenance", Status: 503}})
	var statuses []int
	for _, request := range []string{"GET /locations", "GET /pricing", "GET /locations/1", "GET /locations", "GET /locations", "DELETE /servers/1", "DELETE /servers/1"} {
		statuses = append(statuses, w.send("%s", request).status)
	}
	assert.Equal(t, []int{200, 200, 409, 409, 200, 503, 503}, statuses)
	w.RemoveFault(always)
	w.refuses("404 not_found", "DELETE /servers/1")

	assert.Equal(t, 8, w.Counts(sim.Filter{}).Total())
	assert.Equal(t, 2, w.Counts(sim.Filter{}).WithStatus(http.StatusConflict))
	third := w.Requests(sim.Filter{})[2]
	assert.Equal(t, "3 GET /locations/{id} /v1/locations/1 conflict", fmt.Sprint(third.Seq, " ", third.Route, " ", third.URL, " ", third.Code))
	w.ResetRequests()
	assert.Empty(t, w.Counts(sim.Filter{}))

	_, err := w.Inject(sim.Fault{Filter: sim.Filter{Route: "POST /v1/servers"}, Effect: sim.Effect{LoseReply: true}})
	require.ErrorContains(t, err, "matches no route")
	_, err = w.Inject(sim.Fault{})
	require.ErrorContains(t, err, "no effect")
}

func TestLatencyOutlastsTheClient(t *testing.T) {
	w := newWorld(t)
	w.inject(sim.Fault{Effect: sim.Effect{Latency: time.Hour}})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, _, err := w.cloud.Server.Create(ctx, serverOpts("a"))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Empty(t, w.project().Servers)
}

func TestHooksSurroundTheEffect(t *testing.T) {
	w := newWorld(t)
	seen := make(chan string, 10)
	note := func(r sim.Request) { seen <- fmt.Sprint(r.Route, " ", r.Status, " ", len(w.project().Servers)) }
	w.SetHooks(sim.Hooks{
		Before: func(r sim.Request) sim.Effect {
			note(r)
			return sim.Effect{}
		},
		After: func(r sim.Request) sim.Effect {
			note(r)
			return sim.Effect{Error: "timeout"}
		},
	})
	_, err := w.client(w.ConsoleToken(project)).Server.All(t.Context())
	require.NoError(t, err)
	_, _, err = w.cloud.Server.Create(t.Context(), serverOpts("a"))
	assertCode(t, hcloud.ErrorCodeTimeout, err)
	assert.Equal(t, []string{"POST /servers 0 0", "POST /servers 201 1"}, []string{<-seen, <-seen})
	assert.Len(t, w.Requests(sim.Filter{}), 1, "the console is not observed")
}
