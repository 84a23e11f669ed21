package hetznersim_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/werft-capi/werft/test/hetznersim"
)

func assertCode(t *testing.T, code hcloud.ErrorCode, err error) {
	t.Helper()
	assert.True(t, hcloud.IsError(err, code), "want %s, got %v", code, err)
}

func TestTokensAndProjects(t *testing.T) {
	w := newWorld(t)
	id := w.addServer("a", "")
	require.NoError(t, w.AddProject("other", "other-token"))
	require.NoError(t, w.AddToken(project, sim.Token{Value: "reader", ReadOnly: true}))
	require.Error(t, w.AddToken(project, sim.Token{Value: "other-token"}))
	require.Error(t, w.AddProject("other", "x"))

	hidden, _, err := w.client("other-token").Server.GetByID(t.Context(), id)
	require.NoError(t, err)
	assert.Nil(t, hidden)

	reader := w.client("reader")
	server, _, err := reader.Server.GetByID(t.Context(), id)
	require.NoError(t, err)
	_, _, err = reader.Server.DeleteWithResult(t.Context(), server)
	assertCode(t, hcloud.ErrorCodeForbidden, err)

	w.RevokeToken("reader")
	_, _, err = reader.Server.GetByID(t.Context(), id)
	assertCode(t, hcloud.ErrorCodeUnauthorized, err)
}

func TestRateLimit(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.SetRateLimit(project, sim.RateLimit{Limit: 10, Refill: time.Hour, Spent: 8}))
	require.NoError(t, w.AddProject("other", "other-token"))
	ask := func(c *hcloud.Client) (hcloud.Ratelimit, error) {
		_, resp, err := c.Location.GetByID(t.Context(), 1)
		return resp.Meta.Ratelimit, err
	}
	for _, remaining := range []int{1, 0} {
		limit, err := ask(w.cloud)
		require.NoError(t, err)
		assert.Equal(t, [2]int{10, remaining}, [2]int{limit.Limit, limit.Remaining})
	}
	limit, err := ask(w.cloud)
	assertCode(t, hcloud.ErrorCodeRateLimitExceeded, err)
	assert.WithinDuration(t, time.Now().Add(10*time.Hour), limit.Reset, 30*time.Minute, "the reset is when the bucket is full")

	limit, err = ask(w.client("other-token"))
	require.NoError(t, err)
	assert.Equal(t, [2]int{3600, 3599}, [2]int{limit.Limit, limit.Remaining})
	_, err = ask(w.client(w.ConsoleToken(project)))
	require.NoError(t, err)

	w.Advance(3 * time.Hour)
	limit, err = ask(w.cloud)
	require.NoError(t, err)
	assert.Equal(t, 2, limit.Remaining)
	assert.Equal(t, sim.Counts{{project, "GET /locations/{id}", 200, 3}, {project, "GET /locations/{id}", 429, 1}}, w.Counts(sim.Filter{Project: project}))
}

func TestPaging(t *testing.T) {
	w := newWorld(t)
	for i := range 51 {
		_, err := w.AddSSHKey(project, fmt.Sprintf("key-%02d", i), "")
		require.NoError(t, err)
	}
	list := func(page, perPage int, sort ...string) ([]*hcloud.SSHKey, hcloud.Pagination) {
		keys, resp, err := w.cloud.SSHKey.List(t.Context(), hcloud.SSHKeyListOpts{ListOpts: hcloud.ListOpts{Page: page, PerPage: perPage}, Sort: sort})
		require.NoError(t, err)
		return keys, *resp.Meta.Pagination
	}
	keys, p := list(0, 0)
	assert.Len(t, keys, 25)
	assert.Equal(t, hcloud.Pagination{Page: 1, PerPage: 25, NextPage: 2, LastPage: 3, TotalEntries: 51}, p)
	keys, p = list(2, 500, "name:desc")
	assert.Equal(t, hcloud.Pagination{Page: 2, PerPage: 50, PreviousPage: 1, LastPage: 2, TotalEntries: 51}, p)
	assert.Equal(t, "key-00", keys[0].Name)

	first, _ := list(1, 50)
	w.do("DELETE /ssh_keys/%d", first[0].ID)
	keys, _ = list(2, 50)
	assert.Empty(t, keys, "a paged list is no snapshot: key-50 was on neither page")

	w.refuses("422 invalid_input page", "GET /ssh_keys?page=0")
	w.refuses("422 invalid_input sort", "GET /ssh_keys?sort=colour")
}

func TestLabels(t *testing.T) {
	w := newWorld(t)
	for name, labels := range map[string]string{"a": `{"env":"prod","x.io/k":""}`, "b": `{"env":"test"}`, "c": `{}`} {
		w.do(`POST /firewalls {"name":%q,"labels":%s}`, name, labels)
	}
	for selector, want := range map[string]string{
		"env=prod": "a", "env==test": "b", "env!=prod": "bc", "env": "ab", "!env": "c", "x.io/k=": "a",
		"env in (prod, test)": "ab", "env notin (prod,test)": "c", "env in (prod,test), !x.io/k": "b", "env=prod,env=test": "",
	} {
		found, err := w.cloud.Firewall.AllWithOpts(t.Context(), hcloud.FirewallListOpts{ListOpts: hcloud.ListOpts{LabelSelector: selector}, Sort: []string{"name"}})
		require.NoError(t, err, selector)
		names := ""
		for _, f := range found {
			names += f.Name
		}
		assert.Equal(t, want, names, selector)
	}
	for _, selector := range []string{"a=b=c", "a,", "a+in+(b", "=b", "a+b"} {
		w.refuses("422 invalid_input label_selector", "GET /firewalls?label_selector=%s", selector)
	}
	long := strings.Repeat("a", 64)
	for _, label := range [][2]string{{"", "v"}, {"-k", "v"}, {"a/b/c", "v"}, {"/k", "v"}, {long, "v"}, {"k", long}, {"k", "a b"}, {"k", "v\n"}, {"hetzner.cloud/k", "v"}} {
		w.refuses("422 invalid_input labels", `POST /firewalls {"name":"d","labels":{%q:%q}}`, label[0], label[1])
	}
}

func TestMalformedRequests(t *testing.T) {
	w := newWorld(t)
	w.refuses("400 json_error", `POST /servers {"name":`)
	w.refuses("422 invalid_input networks", `POST /servers {"networks":"all"}`)
	w.refuses("404 not_found", "GET /floating_ips")
	w.refuses("404 not_found", "GET /servers/99999999999999999999")
	w.refuses("405 method_not_allowed", "DELETE /servers")
	w.refuses("410 deprecated_api_endpoint", "GET /datacenters")
	w.refuses("410 deprecated_api_endpoint", "GET /actions")
}

// No body, however empty, may crash a handler.
func TestEmptyBodiesGetAnAnswer(t *testing.T) {
	w := newWorld(t)
	ids := map[string]int64{
		"servers": w.addServer("a", ""), "networks": w.addNetwork("a", 0), "load_balancers": w.addLoadBalancer("a", ""),
		"firewalls": w.do(`POST /firewalls {"name":"a"}`), "volumes": w.do(`POST /volumes {"name":"a","size":10,"location":"fsn1"}`),
		"primary_ips": w.do(`POST /primary_ips {"name":"a","type":"ipv4","location":"fsn1"}`),
	}
	for _, route := range sim.Routes() {
		if strings.HasPrefix(route, "P") && !strings.Contains(route, sim.RobotPath) {
			request := strings.Replace(route, "{id}", fmt.Sprint(ids[strings.Split(route, "/")[1]]), 1)
			for _, body := range []string{"", "null", "{}", "[]", `{"services":[null],"targets":[null],"apply_to":[null],"rules":[null]}`} {
				assert.Less(t, w.send("%s %s", request, body).status, http.StatusInternalServerError, "%s %s", request, body)
				w.settle()
			}
		}
	}
}

func TestActionsByID(t *testing.T) {
	w := newWorld(t)
	var ids []int64
	for i := range 30 {
		ids = append(ids, w.begin("%s", order(fmt.Sprint("s", i), "")).action)
	}
	opts := hcloud.ActionListOpts{ID: append(ids, 1), Status: []hcloud.ActionStatus{hcloud.ActionStatusRunning}}
	actions, _, err := w.cloud.Action.List(t.Context(), opts)
	require.NoError(t, err)
	assert.Len(t, actions, 25)
	opts.PerPage = 50
	actions, _, err = w.cloud.Action.List(t.Context(), opts)
	require.NoError(t, err)
	assert.Len(t, actions, 30)

	w.settle()
	require.NoError(t, w.cloud.Action.WaitFor(t.Context(), actions...))
	w.refuses("404 not_found", "GET /networks/actions/%d", ids[0])
}

func TestClosedLocationTakesNoServers(t *testing.T) {
	w := newWorld(t)
	require.Error(t, w.SetLocationClosed("moon", true))
	require.NoError(t, w.SetLocationClosed("fsn1", true))
	for _, serverType := range []string{"cx23", "ccx13"} {
		request := order("a", `"location":"fsn1","server_type":%q`, serverType)
		w.refuses("412 resource_unavailable", "%s", request)
		assert.Contains(t, w.send("%s", request).body, "server location disabled")
	}
	assert.Equal(t, "nbg1", w.server(w.addServer("a", "")).Location)
	require.NoError(t, w.SetLocationClosed("fsn1", false))
	w.addServer("b", `"location":"fsn1"`)
}

func TestCatalogue(t *testing.T) {
	w := newWorld(t)
	ends := time.Now().Add(24 * time.Hour).UTC().Truncate(time.Second)
	require.NoError(t, w.SetOffer("cx23", "fsn1", sim.Offer{SoldOut: true}))
	require.NoError(t, w.SetOffer("cx23", "nbg1", sim.Offer{Unavailable: true}))
	require.NoError(t, w.SetOffer("cx23", "hel1", sim.Offer{Deprecation: &sim.Deprecation{UnavailableAfter: ends}}))
	require.Error(t, w.SetOffer("cx23", "ash", sim.Offer{}))

	cx23, _, err := w.cloud.ServerType.GetByName(t.Context(), "cx23")
	require.NoError(t, err)
	assert.True(t, cx23.Locations[0].Available, "sold out, yet shown as available")
	assert.False(t, cx23.Locations[1].Available)
	assert.Equal(t, ends, cx23.Locations[2].UnavailableAfter())

	w.refuses("412 resource_unavailable", "%s", order("a", `"location":"fsn1"`))
	w.refuses("412 resource_unavailable", "%s", order("a", `"location":"nbg1"`))
	assert.Equal(t, "hel1", w.server(w.addServer("a", "")).Location)
	w.Advance(48 * time.Hour)
	w.refuses("422 invalid_input server_type", "%s", order("b", `"location":"hel1"`))

	pricing, _, err := w.cloud.Pricing.Get(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "EUR", pricing.Currency)
	assert.Equal(t, hcloud.Price{Net: "3.9900000000", Gross: "4.7481000000000000"}, cx23.Pricings[0].Monthly)
}

func TestImages(t *testing.T) {
	w := newWorld(t)
	list := func(opts hcloud.ImageListOpts) int { return lengthOf(w.cloud.Image.AllWithOpts(t.Context(), opts))(w) }
	assert.Equal(t, 2, list(hcloud.ImageListOpts{Name: "ubuntu-24.04"}))
	assert.Equal(t, 1, list(hcloud.ImageListOpts{Name: "ubuntu-24.04", Architecture: []hcloud.Architecture{hcloud.ArchitectureARM}}))
	assert.Equal(t, 0, list(hcloud.ImageListOpts{Name: "ubuntu-20.04"}))
	assert.Equal(t, 2, list(hcloud.ImageListOpts{Name: "ubuntu-20.04", IncludeDeprecated: true}))

	snapshot, err := w.AddImage(project, sim.Image{Architecture: "arm", Meta: sim.Meta{Labels: map[string]string{"name": "node"}}})
	require.NoError(t, err)
	assert.Equal(t, 1, list(hcloud.ImageListOpts{ListOpts: hcloud.ListOpts{LabelSelector: "name=node"}}))
	w.refuses("422 invalid_input image", "%s", order("a", `"image":%d`, snapshot.ID))
	id := w.addServer("a", `"server_type":"cax11","image":%d`, snapshot.ID)
	byName := w.server(w.addServer("b", `"server_type":"cax11"`)).Image
	assert.Equal(t, "arm", byName.Architecture)

	w.refuses("403 forbidden", "DELETE /images/%d", byName.ID)
	w.do("DELETE /images/%d", snapshot.ID)
	assert.Contains(t, w.begin("GET /servers/%d", id).body, `"image":null`)
}

func TestSSHKeysAreUnique(t *testing.T) {
	w := newWorld(t)
	key, err := w.AddSSHKey(project, "a", publicKey+"\n")
	require.NoError(t, err)
	found, _, err := w.cloud.SSHKey.GetByFingerprint(t.Context(), key.Fingerprint)
	require.NoError(t, err)
	assert.Equal(t, "a", found.Name)
	w.refuses("409 uniqueness_error public_key", `POST /ssh_keys {"name":"b","public_key":%q}`, publicKey+"-comment")
	w.refuses("422 invalid_input public_key", `POST /ssh_keys {"name":"b","public_key":"ssh-rsa AAAA"}`)
	_, err = w.AddSSHKey(project, "a", "")
	require.ErrorContains(t, err, "uniqueness_error")
}

func TestAddressPools(t *testing.T) {
	t.Parallel()
	w := startWorld(t, sim.Options{IPv4Pool: netip.MustParsePrefix("127.9.0.0/29")})
	var ids []int64
	for i := range 5 {
		ids = append(ids, w.addServer(fmt.Sprint("s", i), ""))
		assert.Equal(t, fmt.Sprint("127.9.0.", i+2), w.server(ids[i]).IPv4.String())
	}
	assert.Equal(t, "2001:db8:0:2::/64", w.server(ids[0]).IPv6.String())
	w.refuses("412 resource_unavailable", "%s", order("full", ""))
	require.NoError(t, w.RemoveServer(ids[2]))
	assert.Equal(t, "127.9.0.4", w.server(w.addServer("again", "")).IPv4.String())

	_, err := sim.New(sim.Options{IPv4Pool: netip.MustParsePrefix("2001:db8::/16")})
	require.ErrorContains(t, err, "IPv4Pool")
}
