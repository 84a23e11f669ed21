package agentconfig_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
)

func TestAFormerPeersRangeStaysRefusedForAWhile(t *testing.T) {
	west, left := []netip.Prefix{netip.MustParsePrefix("10.2.0.0/16")}, time.Now()
	previous := agentconfig.GuardConfig{}.After(agentconfig.GuardConfig{PeerRanges: west}, nil, left)
	inWest := []corev1.Node{{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: "10.2.0.7"}}}}}
	for name, c := range map[string]struct {
		config agentconfig.GuardConfig
		nodes  []corev1.Node
		after  time.Duration
		want   []agentconfig.FormerRange
	}{
		"it keeps its first deadline":     {after: 29 * time.Minute, want: previous.FormerRanges},
		"it ends":                         {after: 30 * time.Minute},
		"a member has it again":           {config: agentconfig.GuardConfig{PeerRanges: west}},
		"it overlaps a local range":       {config: agentconfig.GuardConfig{LocalRanges: agentconfig.Prefixes([]string{"10.2.8.0/24"})}},
		"it holds an address of our Node": {nodes: inWest},
	} {
		assert.ElementsMatch(t, c.want, c.config.After(previous, c.nodes, left.Add(c.after)).FormerRanges, name)
	}
	assert.Equal(t, west, previous.Refused())
}
