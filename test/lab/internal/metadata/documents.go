package metadata

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/lab/internal/layout"
)

// document is what Path serves. It does not list the private networks.
type document struct {
	AvailabilityZone string        `json:"availability-zone"`
	Hostname         string        `json:"hostname"`
	InstanceID       int64         `json:"instance-id"`
	LocalIPv4        string        `json:"local-ipv4"`
	NetworkConfig    networkConfig `json:"network-config"`
	PublicIPv4       netip.Addr    `json:"public-ipv4"`
	PublicKeys       []string      `json:"public-keys"`
	Region           string        `json:"region"`
	VendorData       string        `json:"vendor_data"`
}

// networkConfig is version 1 of cloud-init's format. Hetzner lists only the public interface.
type networkConfig struct {
	Version int              `json:"version"`
	Config  []physicalConfig `json:"config"`
}

type physicalConfig struct {
	Type    string   `json:"type"`
	Name    string   `json:"name"`
	MAC     string   `json:"mac_address"`
	Subnets []subnet `json:"subnets"`
}

type subnet struct {
	Type      string       `json:"type"`
	IPv4      bool         `json:"ipv4,omitempty"`
	IPv6      bool         `json:"ipv6,omitempty"`
	Address   netip.Prefix `json:"address,omitzero"`
	Gateway   string       `json:"gateway,omitempty"`
	Resolvers []netip.Addr `json:"dns_nameservers,omitempty"`
}

type privateNetwork struct {
	IP           netip.Addr   `json:"ip"`
	AliasIPs     []netip.Addr `json:"alias_ips"`
	InterfaceNum int          `json:"interface_num"`
	MAC          string       `json:"mac_address"`
	NetworkID    int64        `json:"network_id"`
	NetworkName  string       `json:"network_name"`
	Network      netip.Prefix `json:"network"`
	Subnet       netip.Prefix `json:"subnet"`
	Gateway      netip.Addr   `json:"gateway"`
}

var locations = map[string]struct{ datacenter, networkZone string }{
	"fsn1": {"fsn1-dc14", "eu-central"},
	"nbg1": {"nbg1-dc3", "eu-central"},
	"hel1": {"hel1-dc2", "eu-central"},
	"ash":  {"ash-dc1", "us-east"},
	"hil":  {"hil-dc1", "us-west"},
	"sin":  {"sin-dc1", "ap-southeast"},
}

// PublicMAC is the hardware address of a server's public interface.
func PublicMAC(serverID int64) net.HardwareAddr {
	return binary.BigEndian.AppendUint32([]byte{0x96, 0}, uint32(serverID))
}

func describe(server hetznersim.Server) document {
	location := locations[server.Location]
	return document{
		AvailabilityZone: location.datacenter,
		Hostname:         server.Name,
		InstanceID:       server.ID,
		NetworkConfig:    networkConfig{Version: 1, Config: publicInterfaces(server)},
		PublicIPv4:       server.IPv4,
		PublicKeys:       append([]string{}, server.SSHKeys...),
		Region:           location.networkZone,
		VendorData:       "#cloud-config\nmanage_etc_hosts: true\n",
	}
}

func publicInterfaces(server hetznersim.Server) []physicalConfig {
	if !server.IPv4.IsValid() && !server.IPv6.IsValid() {
		return []physicalConfig{}
	}
	// A server with only IPv6 gets an IPv4 address too, which reaches nothing but this service.
	subnets := []subnet{{Type: "dhcp", IPv4: true}}
	if server.IPv6.IsValid() {
		address := netip.PrefixFrom(server.IPv6.Addr().Next(), server.IPv6.Bits())
		subnets = append(subnets, subnet{Type: "static", IPv6: true, Address: address, Gateway: "fe80::1", Resolvers: layout.ResolversIPv6})
	}
	return []physicalConfig{{Type: "physical", Name: "eth0", MAC: PublicMAC(server.ID).String(), Subnets: subnets}}
}

func privateNetworks(server hetznersim.Server, networks []hetznersim.Network) []privateNetwork {
	all := []privateNetwork{}
	for i, attached := range server.PrivateNets {
		network := networks[slices.IndexFunc(networks, func(n hetznersim.Network) bool { return n.ID == attached.Network })]
		entry := privateNetwork{
			IP: attached.IP, AliasIPs: append([]netip.Addr{}, attached.AliasIPs...), InterfaceNum: i + 1, MAC: attached.MAC,
			NetworkID: network.ID, NetworkName: network.Name, Network: network.IPRange, Gateway: network.Gateway(),
		}
		for _, s := range network.Subnets {
			if s.IPRange.Contains(attached.IP) {
				entry.Subnet = s.IPRange
			}
		}
		all = append(all, entry)
	}
	return all
}
