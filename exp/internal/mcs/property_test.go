package mcs_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/werft-capi/werft/exp/internal/mcs"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomExports draws from few values, so that ties and clashes are common.
func randomExports(t *testing.T, r *rand.Rand) []mcs.Export {
	var exports []mcs.Export
	for i := range 1 + r.IntN(5) {
		s := newSource(fmt.Sprint("c", i), r.Int64N(3))
		names, slots := r.Perm(4), r.Perm(6)
		for j := range 1 + r.IntN(3) {
			s.spec.Ports = append(s.spec.Ports, corev1.ServicePort{
				Name: []string{"a", "b", "c", "tcp-1"}[names[j]], Port: int32(1 + slots[j]/2), Protocol: []corev1.Protocol{"TCP", "UDP"}[slots[j]%2],
				AppProtocol: pick(r, nil, nil, new("http")),
			})
		}
		if len(s.spec.Ports) == 1 && r.IntN(2) == 0 {
			s.spec.Ports[0].Name = ""
		}
		s.spec.ClusterIP = pick(r, "", "", corev1.ClusterIPNone)
		s.spec.IPFamilies = pick(r, []corev1.IPFamily{v4}, []corev1.IPFamily{v4, v6}, []corev1.IPFamily{v6, v4})
		s.spec.SessionAffinity = pick(r, corev1.ServiceAffinityNone, corev1.ServiceAffinityClientIP)
		s.spec.InternalTrafficPolicy = new(pick(r, corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal))
		s.spec.TrafficDistribution = pick(r, nil, new("PreferSameZone"))
		s.object.Spec.ExportedLabels = pick(r, nil, map[string]string{"a": "1"}, map[string]string{"a": "2"})
		s.object.Spec.ExportedAnnotations = pick(r, nil, map[string]string{"b": "1"})
		s.addSlice(discoveryv1.AddressTypeIPv4, "10.1.0.5")
		exports = append(exports, s.export(t))
	}
	return exports
}

func forManySeeds(t *testing.T, check func(seed uint64, r *rand.Rand, exports []mcs.Export)) {
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 0))
		exports := randomExports(t, r)
		check(seed, r, exports)
	}
}

func TestMergingDependsOnNoOrderAndChangesNoExport(t *testing.T) {
	forManySeeds(t, func(seed uint64, r *rand.Rand, exports []mcs.Export) {
		before, err := json.Marshal(exports)
		require.NoError(t, err)
		merged := mcs.Merge(exports)
		current := mcs.Render(key, merged.Shape, nil, nil)
		unseen := []string{"x", "y"}
		provisional, _ := mcs.Sources{Exports: exports, Unseen: unseen}.Resolve(current)
		require.Equal(t, merged.Shape, provisional.Shape, "seed %d: a restart changes no import", seed)
		for range 3 {
			shuffled := slices.Clone(exports)
			r.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
			require.Equal(t, merged, mcs.Merge(shuffled), "seed %d", seed)
			slices.Reverse(unseen)
			again, _ := mcs.Sources{Exports: shuffled, Unseen: unseen}.Resolve(current)
			require.Equal(t, provisional, again, "seed %d", seed)
		}
		after, err := json.Marshal(exports)
		require.NoError(t, err)
		require.Equal(t, before, after, "seed %d", seed)
	})
}

func TestAPortReachesExactlyTheClustersThatExposeIt(t *testing.T) {
	forManySeeds(t, func(seed uint64, _ *rand.Rand, exports []mcs.Export) {
		spec := mcs.Merge(exports).Spec
		require.Len(t, numbers(spec.Ports), len(spec.Ports), "seed %d: names are unique", seed)
		for i, port := range spec.Ports {
			same := func(other mcsv1.ServicePort) bool { return other.Port == port.Port && other.Protocol == port.Protocol }
			require.Equal(t, i, slices.IndexFunc(spec.Ports, same), "seed %d: numbers are unique", seed)
			require.True(t, port.Name != "" || len(spec.Ports) == 1, "seed %d", seed)
			for _, export := range exports {
				// As kube-proxy does it: by name and protocol.
				var targets, want []int32
				for _, slice := range mcs.Slices(key, spec, export, "c0") {
					for _, p := range slice.Ports {
						if *p.Name == port.Name && *p.Protocol == port.Protocol {
							targets = append(targets, *p.Port)
						}
					}
				}
				if slices.ContainsFunc(export.Spec.Ports, same) {
					want = []int32{port.Port + 8000}
				}
				require.Equal(t, want, targets, "seed %d: port %v in %s", seed, port, export.Cluster.ID)
			}
		}
	})
}
