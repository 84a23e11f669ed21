package hetznersim_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/werft-capi/werft/test/hetznersim"
)

func serverOpts(name string) hcloud.ServerCreateOpts {
	return hcloud.ServerCreateOpts{Name: name, ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "ubuntu-24.04"}}
}

func TestServerFromCreateToDelete(t *testing.T) {
	w := newWorld(t)
	key, err := w.AddSSHKey(project, "key", publicKey)
	require.NoError(t, err)
	opts := serverOpts("a")
	opts.UserData, opts.Location, opts.SSHKeys = strings.Repeat("é", 16384), &hcloud.Location{ID: 2}, []*hcloud.SSHKey{{ID: key.ID}}
	opts.Networks = []*hcloud.Network{{ID: w.addNetwork("a", 0)}}
	opts.Volumes = []*hcloud.Volume{{ID: w.do(`POST /volumes {"name":"a","size":10,"location":"nbg1"}`)}}
	opts.Firewalls = []*hcloud.ServerCreateFirewall{{Firewall: hcloud.Firewall{ID: w.do(`POST /firewalls {"name":"a"}`)}}}
	opts.PlacementGroup = &hcloud.PlacementGroup{ID: w.do(`POST /placement_groups {"name":"a","type":"spread"}`)}
	opts.PublicNet = &hcloud.ServerCreatePublicNet{
		EnableIPv4: true, EnableIPv6: true, IPv4: &hcloud.PrimaryIP{ID: w.do(`POST /primary_ips {"name":"a","type":"ipv4","location":"nbg1"}`)},
	}
	before := w.project()

	created, _, err := w.cloud.Server.Create(t.Context(), opts)
	require.NoError(t, err)
	id := created.Server.ID
	assert.Equal(t, hcloud.ServerStatusInitializing, created.Server.Status)
	assert.Empty(t, created.Server.PrivateNet)
	assert.Empty(t, created.RootPassword)
	assert.Len(t, w.server(id).Firewalls, 1, "in force before the first boot")
	w.refuses("423 locked", "DELETE /servers/%d", id)

	w.Advance(step)
	assert.Equal(t, sim.ServerStarting, w.server(id).Status)

	w.Advance(step)
	assert.Equal(t, sim.ServerRunning, w.server(id).Status)
	assert.Empty(t, w.server(id).PrivateNets, "the server starts before its attach has ended")
	w.refuses("423 locked", `PUT /servers/%d {"labels":{}}`, id)

	w.Advance(step)
	assert.Equal(t, "10.0.0.2", w.server(id).PrivateNets[0].IP.String())
	require.NoError(t, w.cloud.Action.WaitFor(t.Context(), append(created.NextActions, created.Action)...))
	got := w.server(id)
	assert.Equal(t, sim.Power{On: true, Boots: 1}, got.Power)
	assert.Equal(t, opts.UserData, got.UserData)
	assert.Equal(t, []string{publicKey}, got.SSHKeys)
	assert.Equal(t, []int64{opts.Volumes[0].ID}, got.Volumes)
	assert.True(t, got.IPv4.IsLoopback())

	_, _, err = w.cloud.Server.DeleteWithResult(t.Context(), created.Server)
	require.NoError(t, err)
	assert.Equal(t, sim.ServerDeleting, w.server(id).Status)
	w.refuses("409 uniqueness_error name", "%s", order("a", ""))
	w.settle()
	assert.Empty(t, before.Diff(w.project()), "all is detached, and the user's own address stays")
}

func TestAttachIsAsLateAsATestSays(t *testing.T) {
	w := newWorld(t)
	c, ctx, network := sim.NewClient(w.URL()), t.Context(), w.addNetwork("a", 0)
	require.Error(t, c.SetAttachDelay(ctx, "", step))
	require.NoError(t, c.SetAttachDelay(ctx, "late-*", 10*step))
	require.NoError(t, c.SetAttachDelay(ctx, "late-held", sim.UntilReleased))
	add := func(name string) int64 { return w.addServer(name, `"networks":[%d]`, network) }

	usual, late, held := add("usual"), add("late-1"), add("late-held")
	assert.Equal(t, []int64{usual}, w.project().Networks[0].Servers)
	w.Advance(10 * step)
	assert.Equal(t, []int64{usual, late}, w.project().Networks[0].Servers)
	assert.True(t, w.server(held).On)

	require.NoError(t, c.ReleaseAttach(ctx, held))
	assert.Len(t, w.server(held).PrivateNets, 1)
	require.ErrorContains(t, c.ReleaseAttach(ctx, held), "is not being attached")
	w.Advance(sim.UntilReleased)
	w.do("DELETE /servers/%d", held)

	require.NoError(t, c.SetAttachDelay(ctx, "late-*", 0))
	assert.Len(t, w.server(add("late-2")).PrivateNets, 1)
}

func TestServerCreateRefusals(t *testing.T) {
	w := newWorld(t)
	network, overlapping, firewall := w.addNetwork("a", 0), w.addNetwork("b", 0), w.do(`POST /firewalls {"name":"a"}`)
	volume := w.do(`POST /volumes {"name":"a","size":10,"location":"hel1"}`)
	ip := w.do(`POST /primary_ips {"name":"a","type":"ipv4","location":"hel1"}`)
	for _, tc := range [][2]string{
		{"422 invalid_input name", order("under_score", "")},
		{"422 invalid_input name", order(strings.Repeat("a", 64), "")},
		{"422 invalid_input server_type", order("a", `"server_type":"CX23"`)},
		{"422 invalid_input server_type", order("a", `"server_type":"cx22"`)},
		{"422 invalid_input image", order("a", `"image":"ubuntu-20.04"`)},
		{"422 invalid_input image", order("a", `"image":""`)},
		{"422 invalid_input", order("a", `"location":"ash"`)},
		{"422 invalid_input location", order("a", `"location":"moon"`)},
		{"422 invalid_input datacenter", order("a", `"datacenter":"fsn1-dc14"`)},
		{"422 invalid_input ssh_keys", order("a", `"ssh_keys":[7]`)},
		{"422 invalid_input user_data", order("a", `"user_data":"%s."`, strings.Repeat("é", 16384))},
		{"422 invalid_input public_net", order("a", privateOnly)},
		{"422 invalid_input volumes", order("a", `"location":"fsn1","volumes":[%d]`, volume)},
		{"404 not_found", order("a", `"networks":[7]`)},
		{"404 not_found", order("a", `"placement_group":7`)},
		{"422 networks_overlap", order("a", `"networks":[%d,%d]`, network, overlapping)},
		{"422 no_subnet_available", order("a", `"server_type":"cpx11","networks":[%d]`, network)},
		{"422 private_net_only_server", order("a", privateOnly+`,"networks":[%d],"firewalls":[{"firewall":%d}]`, network, firewall)},
		{"422 primary_ip_datacenter_mismatch", order("a", `"location":"fsn1","public_net":{"ipv4":%d}`, ip)},
		{"412 primary_ip_version_mismatch", order("a", `"public_net":{"ipv6":%d}`, ip)},
	} {
		w.refuses(tc[0], "%s", tc[1])
	}
	id := w.addServer("a", `"public_net":{"ipv4":%d}`, ip)
	w.refuses("422 primary_ip_assigned", "%s", order("b", `"public_net":{"ipv4":%d}`, ip))
	w.refuses("422 must_be_unassigned", "DELETE /primary_ips/%d", ip)
	w.refuses("422 server_not_stopped", "POST /primary_ips/%d/actions/unassign", ip)
	w.refuses("422 invalid_input rebuild", `POST /servers/%d/actions/change_protection {"delete":true}`, id)
}

func TestQuotas(t *testing.T) {
	w := newWorld(t)
	w.addServer("a", "")
	w.addNetwork("a", 0)
	w.addLoadBalancer("a", "")
	w.do(`POST /firewalls {"name":"a"}`)
	for _, tc := range []struct {
		quota          sim.Quota
		limit, request string
	}{
		{sim.Quota{Servers: 1}, "server", order("b", "")},
		{sim.Quota{SharedCores: 3}, "shared_core", order("b", "")},
		{sim.Quota{DedicatedCores: 1}, "dedicated_core", order("b", `"server_type":"ccx13"`)},
		{sim.Quota{PrimaryIPs: 5}, "primary_ip", order("b", "")},
		{sim.Quota{Networks: 1}, "network", `POST /networks {"name":"b","ip_range":"10.0.0.0/8"}`},
		{sim.Quota{Firewalls: 1}, "firewall", `POST /firewalls {"name":"b"}`},
		{sim.Quota{LoadBalancers: 1}, "load_balancer", `POST /load_balancers {"name":"b","load_balancer_type":"lb11","location":"fsn1"}`},
	} {
		require.NoError(t, w.SetQuota(project, tc.quota))
		w.refuses("403 resource_limit_exceeded "+tc.limit+"_limit", "%s", tc.request)
	}
	require.NoError(t, w.SetQuota(project, sim.Quota{PrimaryIPs: 5, Servers: 2, SharedCores: 4}))
	assert.False(t, w.server(w.addServer("b", `"public_net":{"enable_ipv4":false}`)).IPv4.IsValid())
}

func TestPower(t *testing.T) {
	w := newWorld(t)
	id := w.addServer("a", `"start_after_create":false`)
	after := func(action string) sim.Power {
		w.do("POST /servers/%d/actions/%s", id, action)
		return w.server(id).Power
	}
	assert.Equal(t, sim.ServerOff, w.server(id).Status)
	assert.Equal(t, sim.Power{}, after("reboot"))
	assert.Equal(t, sim.Power{On: true, Boots: 1}, after("poweron"))
	assert.Equal(t, sim.Power{On: true, Boots: 1}, after("poweron"))
	assert.Equal(t, sim.Power{On: true, Boots: 2, Graceful: true}, after("reboot"))

	require.NoError(t, w.SetHung(w.server(id).Ref(), true))
	assert.Equal(t, 2, after("reboot").Boots)
	assert.True(t, after("shutdown").On)
	assert.Equal(t, sim.Power{On: true, Boots: 3}, after("reset"))

	shutdown := w.begin("POST /servers/%d/actions/shutdown", id)
	w.Advance(step)
	assert.Contains(t, w.begin("GET /actions/%d", shutdown.action).body, `"success"`)
	assert.Equal(t, sim.ServerRunning, w.server(id).Status, "only the signal has been sent")
	w.Advance(step)
	assert.Equal(t, sim.Power{Boots: 3, Graceful: true}, w.server(id).Power)
	require.ErrorContains(t, w.GuestReboot(w.server(id).Ref()), "is off")
}

func TestRescueLastsOneBootOrOneHour(t *testing.T) {
	w := newWorld(t)
	id := w.addServer("a", "")
	key, err := w.AddSSHKey(project, "key", publicKey)
	require.NoError(t, err)
	reboot := func() sim.Power {
		require.NoError(t, w.GuestReboot(w.server(id).Ref()))
		return w.server(id).Power
	}
	w.do(`POST /servers/%d/actions/enable_rescue {"ssh_keys":[%d]}`, id, key.ID)
	assert.Equal(t, sim.Power{On: true, Boots: 1, RescueArmed: true}, w.server(id).Power)
	assert.Equal(t, []string{publicKey}, reboot().RescueKeys)
	assert.False(t, reboot().Rescue)

	w.do("POST /servers/%d/actions/enable_rescue", id)
	w.Advance(time.Hour)
	assert.False(t, reboot().Rescue)
}

func TestPlacementGroupLimits(t *testing.T) {
	w := newWorld(t)
	var group int64
	for i := range 50 {
		group = w.do(`POST /placement_groups {"name":"g%d","type":"spread"}`, i)
	}
	w.refuses("403 resource_limit_exceeded", `POST /placement_groups {"name":"more","type":"spread"}`)
	w.refuses("422 server_not_stopped", `POST /servers/%d/actions/add_to_placement_group {"placement_group":%d}`, w.addServer("running", ""), group)
	for i := range 10 {
		w.addServer(fmt.Sprint("s", i), `"placement_group":%d`, group)
	}
	w.refuses("422 service_error", "%s", order("more", `"placement_group":%d`, group))
	w.refuses("422 service_error", "DELETE /placement_groups/%d", group)
}

func TestActionFailsWhenItsServerVanishes(t *testing.T) {
	w := newWorld(t)
	volume := w.do(`POST /volumes {"name":"a","size":10,"location":"fsn1"}`)
	before, id := w.project(), w.addServer("a", "")
	attach := w.begin(`POST /volumes/%d/actions/attach {"server":%d}`, volume, id)
	require.NoError(t, w.RemoveServer(id))
	w.settle()
	assert.Contains(t, w.begin("GET /actions/%d", attach.action).body, `"status":"error"`)
	assert.Empty(t, before.Diff(w.project()))
}
