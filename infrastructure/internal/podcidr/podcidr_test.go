package podcidr

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLastFree(t *testing.T) {
	four := Range{netip.MustParsePrefix("10.0.128.0/22"), 24}
	for name, test := range map[string]struct {
		in    Range
		taken []string
		want  string
	}{
		"none is taken":          {four, nil, "10.0.131.0/24"},
		"a gap":                  {four, []string{"10.0.131.0/24", "10.0.129.0/24"}, "10.0.130.0/24"},
		"a smaller one is taken": {four, []string{"10.0.131.128/25"}, "10.0.130.0/24"},
		"a larger one is taken":  {four, []string{"10.0.130.0/23"}, "10.0.129.0/24"},
		"others do not count":    {four, []string{"10.1.0.0/16", "fd00::/64", "fd00::/8"}, "10.0.131.0/24"},
		"all are taken":          {four, []string{"10.0.0.0/16"}, "invalid Prefix"},
		"one part":               {Range{netip.MustParsePrefix("10.0.128.0/24"), 24}, nil, "10.0.128.0/24"},
		"parts within a byte":    {Range{netip.MustParsePrefix("10.0.128.0/23"), 26}, nil, "10.0.129.192/26"},
		"IPv6":                   {Range{netip.MustParsePrefix("fd00::/56"), 64}, []string{"fd00:0:0:ff::/64", "10.0.0.0/24"}, "fd00:0:0:fe::/64"},
	} {
		var taken []netip.Prefix
		for _, text := range test.taken {
			taken = append(taken, netip.MustParsePrefix(text))
		}
		assert.Equal(t, test.want, test.in.LastFree(taken).String(), name)
	}
}
