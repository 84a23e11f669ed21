package netpol_test

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"github.com/werft-capi/werft/exp/internal/netpol"
)

const seeds = 500

func companionOf(tb testing.TB, source, previous *networkingv1.NetworkPolicy, others ...netpol.Cluster) *networkingv1.NetworkPolicy {
	tb.Helper()
	translation, err := netpol.Translate(source, previous, "home", others)
	require.NoError(tb, err)
	require.Nil(tb, translation.Warning)
	return translation.Companion
}

// connections returns all between a pod of home and any address that some pod shows, or one that none does.
func connections(home *site, others ...*site) iter.Seq[connection] {
	addresses := []string{"10.2.9.9", "192.0.2.1"}
	for _, s := range append(others, home) {
		for _, pod := range s.pods {
			for _, ip := range pod.Status.PodIPs {
				addresses = append(addresses, ip.IP)
			}
		}
	}
	return func(yield func(connection) bool) {
		for i := range home.pods {
			for _, other := range addresses {
				for n := range 2 * len(protocols) * len(portNumbers) {
					if !yield(connection{&home.pods[i], n%2 == 0, other, protocols[n/2%len(protocols)], portNumbers[n/2/len(protocols)]}) {
						return
					}
				}
			}
		}
	}
}

func TestTranslatedPoliciesAllowExactlyWhatTheyWouldInOneCluster(t *testing.T) {
	total, opened := 0, map[bool]int{}
	for seed := range seeds {
		d := newDice(seed)
		home, east, west := d.site("home", 1), d.site("east", 2), d.site("west", 3)
		var inOneCluster, untranslated, companions []enforced
		for i := range 1 + d.IntN(3) {
			policy, chosen := d.policy(fmt.Sprint("policy-", i))
			known := maps.Clone(home.residents)
			for _, s := range []*site{east, west} {
				if slices.Contains(chosen, s.name) {
					maps.Copy(known, s.residents)
				}
			}
			inOneCluster = append(inOneCluster, enforced{policy.DeepCopy(), known})
			untranslated = append(untranslated, enforced{policy, home.residents})
			if netpol.OptedIn(policy) {
				companions = append(companions, enforced{companionOf(t, policy, nil, east.cluster(), west.cluster()), home.residents})
			}
		}
		translated := slices.Concat(untranslated, companions)
		for c := range connections(home, east, west) {
			want := allows(inOneCluster, c)
			if allows(translated, c) != want {
				text, _ := yaml.Marshal(translated)
				require.FailNow(t, "the verdicts differ", "seed %d: %s, inbound=%t, %s, %s/%d: want allowed=%t\n%s",
					seed, c.local.Name, c.inbound, c.other, c.protocol, c.port, want, text)
			}
			if total++; want && !allows(untranslated, c) {
				opened[c.inbound]++
			}
		}
	}
	t.Logf("of %d connections, only a companion allows %d inbound and %d outbound", total, opened[true], opened[false])
	assert.Greater(t, min(opened[true], opened[false]), 1000, "the generator hardly tests the translator")
}

// eachSource runs check on random policies that opt in.
func eachSource(check func(seed int, d dice, source *networkingv1.NetworkPolicy, east, west *site)) {
	for seed := range seeds {
		d := newDice(seed)
		if source, _ := d.policy("policy"); netpol.OptedIn(source) {
			check(seed, d, source, d.site("east", 2), d.site("west", 3))
		}
	}
}

func TestACompanionDependsOnNoOrder(t *testing.T) {
	eachSource(func(seed int, _ dice, source *networkingv1.NetworkPolicy, east, west *site) {
		want := companionOf(t, source, nil, east.cluster(), west.cluster())
		slices.Reverse(east.pods)
		slices.Reverse(west.namespaces)
		require.Equal(t, want, companionOf(t, source, nil, west.cluster(), east.cluster()), "seed %d", seed)
	})
}

func TestAClusterThatWasNotSeenYetChangesNothing(t *testing.T) {
	eachSource(func(seed int, d dice, source *networkingv1.NetworkPolicy, east, west *site) {
		previous := companionOf(t, source, nil, east.cluster(), west.cluster())
		unseen := netpol.Cluster{Name: west.name, PodCIDRs: west.cluster().PodCIDRs, Unseen: true}
		east = d.site("east", 2)
		require.Equal(t, companionOf(t, source, nil, east.cluster(), west.cluster()), companionOf(t, source, previous, east.cluster(), unseen), "seed %d", seed)
	})
}

func TestEveryPodThatChangesACompanionIsNoticed(t *testing.T) {
	eachSource(func(seed int, _ dice, source *networkingv1.NetworkPolicy, east, west *site) {
		want := companionOf(t, source, nil, east.cluster(), west.cluster())
		noticed := *east
		noticed.pods = nil
		for i := range east.pods {
			if netpol.MaySelect(source, nil, netpol.TrimPod(&east.pods[i])) {
				noticed.pods = append(noticed.pods, east.pods[i])
			}
		}
		require.Equal(t, want, companionOf(t, source, nil, noticed.cluster(), west.cluster()), "seed %d", seed)
	})
}
