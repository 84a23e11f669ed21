package metadata_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	hcloudmetadata "github.com/hetznercloud/hcloud-go/v2/hcloud/metadata"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/lab/internal/metadata"
)

const serverID = 5_000_000_001

func newService() (*metadata.Service, *hetznersim.Server) {
	state := hetznersim.State{Projects: []hetznersim.ProjectState{{}, {
		Servers: []hetznersim.Server{{
			Meta: hetznersim.Meta{ID: serverID, Name: "a"}, Location: "nbg1", UserData: "c2VjcmV0", SSHKeys: []string{"ssh-ed25519 AAAA"},
			IPv4: netip.MustParseAddr("198.18.0.2"), IPv6: netip.MustParsePrefix("2001:db8::/64"),
		}},
		Networks: []hetznersim.Network{{
			Meta: hetznersim.Meta{ID: 7, Name: "net"}, IPRange: netip.MustParsePrefix("10.0.0.0/16"),
			Subnets: []hetznersim.Subnet{{IPRange: netip.MustParsePrefix("10.0.1.0/24")}, {IPRange: netip.MustParsePrefix("10.0.2.0/24")}},
		}},
	}}}
	return metadata.New(func() hetznersim.State { return state }), &state.Projects[1].Servers[0]
}

func get(t *testing.T, handler http.Handler, path string) (status int, body string) {
	t.Helper()
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
	text, err := io.ReadAll(recorder.Body)
	require.NoError(t, err)
	return recorder.Code, string(text)
}

func TestHetznersClientReadsIt(t *testing.T) {
	service, _ := newService()
	server := httptest.NewServer(service.Handler(serverID))
	t.Cleanup(server.Close)
	client, ctx := hcloudmetadata.NewClient(hcloudmetadata.WithEndpoint(server.URL+metadata.Path)), t.Context()

	id, err := client.InstanceIDWithContext(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, serverID, id)
	ip, err := client.PublicIPv4WithContext(ctx)
	require.NoError(t, err)
	assert.Equal(t, "198.18.0.2", ip.String())
	text := func(value string, err error) string {
		require.NoError(t, err)
		return value
	}
	assert.Equal(t, "a", text(client.HostnameWithContext(ctx)))
	assert.Equal(t, "eu-central", text(client.RegionWithContext(ctx)))
	assert.Equal(t, "nbg1-dc3", text(client.AvailabilityZoneWithContext(ctx)))
	assert.Equal(t, "[]", text(client.PrivateNetworksWithContext(ctx)))
}

func TestDocumentHasWhatCloudInitReads(t *testing.T) {
	service, server := newService()
	_, body := get(t, service.Handler(serverID), metadata.Path)
	assert.Equal(t, `availability-zone: nbg1-dc3
hostname: a
instance-id: 5000000001
local-ipv4: ""
network-config:
  config:
  - mac_address: 96:00:2a:05:f2:01
    name: eth0
    subnets:
    - ipv4: true
      type: dhcp
    - address: 2001:db8::1/64
      dns_nameservers:
      - 2001:db8::53
      - 2001:db8::54
      gateway: fe80::1
      ipv6: true
      type: static
    type: physical
  version: 1
public-ipv4: 198.18.0.2
public-keys:
- ssh-ed25519 AAAA
region: eu-central
vendor_data: |
  #cloud-config
  manage_etc_hosts: true
`, body)

	server.IPv4, server.IPv6 = netip.Addr{}, netip.Prefix{}
	_, body = get(t, service.Handler(serverID), metadata.Path+"/network-config")
	assert.Equal(t, "config: []\nversion: 1\n", body)
	status, body := get(t, service.Handler(serverID), metadata.Path+"/public-ipv4")
	assert.Equal(t, http.StatusOK, status)
	assert.Empty(t, body)
}

func TestPrivateNetworksFollowAnAttach(t *testing.T) {
	service, server := newService()
	handler := service.Handler(serverID)
	server.PrivateNets = []hetznersim.PrivateNet{{Network: 7, IP: netip.MustParseAddr("10.0.1.2"), MAC: "86:00:00:00:00:01"}}
	_, body := get(t, handler, metadata.Path+"/private-networks")
	// Without its quotes, YAML 1.1 would read this hardware address as a number.
	assert.Equal(t, `- alias_ips: []
  gateway: 10.0.0.1
  interface_num: 1
  ip: 10.0.1.2
  mac_address: "86:00:00:00:00:01"
  network: 10.0.0.0/16
  network_id: 7
  network_name: net
  subnet: 10.0.1.0/24
`, body)
}

func TestUserDataIsServedAsSentAndCounted(t *testing.T) {
	service, _ := newService()
	get(t, service.Handler(serverID), metadata.Path)
	status, _ := get(t, service.Handler(serverID+1), metadata.UserDataPath)
	assert.Equal(t, http.StatusNotFound, status)
	assert.Zero(t, service.UserDataServed(serverID))

	_, body := get(t, service.Handler(serverID), metadata.UserDataPath)
	assert.Equal(t, "c2VjcmV0", body)
	assert.Equal(t, 1, service.UserDataServed(serverID))
}
