package nodesetup

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// MetadataAddresses are the addresses of the metadata service, IPv4 first. Empty means Hetzner's. It is a flag's value.
type MetadataAddresses []netip.Addr

// Set reads a comma-separated list.
func (m *MetadataAddresses) Set(text string) error {
	var addresses MetadataAddresses
	for _, item := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r <= ' ' }) {
		address, err := netip.ParseAddr(item)
		if err != nil || address.Zone() != "" {
			return fmt.Errorf("%q is no IP address: give addresses alone, separated by commas", item)
		}
		addresses = append(addresses, address.Unmap())
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	if len(addresses) > 0 && !addresses[0].Is4() {
		return errors.New("nodes serve their copy of the metadata over IPv4: add the service's IPv4 address")
	}
	*m = slices.Compact(addresses)
	return nil
}

func (m *MetadataAddresses) String() string {
	var items []string
	for _, address := range m.orDefault() {
		items = append(items, address.String())
	}
	return strings.Join(items, ",")
}

// Type names the value in the flag's help.
func (*MetadataAddresses) Type() string { return "addresses" }

func (m *MetadataAddresses) orDefault() []netip.Addr {
	if len(*m) > 0 {
		return *m
	}
	return []netip.Addr{netip.MustParseAddr("169.254.169.254"), netip.MustParseAddr("fe80::a9fe:a9fe")}
}
