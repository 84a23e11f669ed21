package mcs_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/werft-capi/werft/exp/internal/mcs"
	"github.com/werft-capi/werft/internal/reconcile"
)

var (
	key    = types.NamespacedName{Namespace: "shop", Name: "cart"}
	v4, v6 = corev1.IPv4Protocol, corev1.IPv6Protocol
)

// source is what a user has in one cluster.
type source struct {
	cluster mcs.Cluster
	object  mcsv1.ServiceExport
	spec    corev1.ServiceSpec
	slices  []discoveryv1.EndpointSlice
}

// newSource is exported at the given second.
func newSource(id string, second int64, ports ...corev1.ServicePort) *source {
	return &source{
		cluster: mcs.Cluster{ID: id, PodCIDRs: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("fd00:1::/48")}},
		object:  mcsv1.ServiceExport{ObjectMeta: metav1.ObjectMeta{Name: key.Name, CreationTimestamp: metav1.NewTime(time.Unix(second, 0))}},
		spec:    corev1.ServiceSpec{Ports: ports, IPFamilies: []corev1.IPFamily{v4}, SessionAffinity: corev1.ServiceAffinityNone},
	}
}

func (s *source) export(t *testing.T) mcs.Export {
	t.Helper()
	export, err := mcs.NewExport(s.cluster, &s.object, &corev1.Service{Spec: s.spec}, s.slices)
	require.NoError(t, err)
	return export
}

func tcp(name string, number int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, Protocol: corev1.ProtocolTCP, Port: number}
}

func numbers(ports []mcsv1.ServicePort) map[string]int32 {
	byName := map[string]int32{}
	for _, port := range ports {
		byName[port.Name] = port.Port
	}
	return byName
}

func conflictOf(merged mcs.Import) *metav1.Condition {
	return meta.FindStatusCondition(mcs.ExportStatus(&mcsv1.ServiceExport{}, nil, nil, merged).Conditions, "Conflict")
}

func TestTheOldestExportDecides(t *testing.T) {
	for reason, change := range map[string]func(*source){
		"TypeConflict":                  func(s *source) { s.spec.ClusterIP = corev1.ClusterIPNone },
		"SessionAffinityConflict":       func(s *source) { s.spec.SessionAffinity = corev1.ServiceAffinityClientIP },
		"LabelsConflict":                func(s *source) { s.object.Spec.ExportedLabels = map[string]string{"a": "b"} },
		"AnnotationsConflict":           func(s *source) { s.object.Spec.ExportedAnnotations = map[string]string{"a": "b"} },
		"InternalTrafficPolicyConflict": func(s *source) { s.spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal) },
		"TrafficDistributionConflict":   func(s *source) { s.spec.TrafficDistribution = new("PreferSameZone") },
		"PortConflict":                  func(s *source) { s.spec.Ports[0].AppProtocol = new("http") },
		"SessionAffinityConfigConflict": func(s *source) {
			s.spec.SessionAffinityConfig = &corev1.SessionAffinityConfig{ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: new(int32(9))}}
		},
	} {
		t.Run(reason, func(t *testing.T) {
			for second, oldest := range map[int64]int{1: 1, 2: 0, 3: 0} { // A tie goes to the first name.
				plain, changed := newSource("a", 2, tcp("web", 80)), newSource("b", second, tcp("web", 80))
				change(changed)
				exports := []mcs.Export{plain.export(t), changed.export(t)}
				merged := mcs.Merge(exports)
				assert.Equal(t, exports[oldest].Shape, merged.Shape)
				assert.Equal(t, reason, conflictOf(merged).Reason)
				assert.Equal(t, metav1.ConditionTrue, conflictOf(merged).Status)
			}
		})
	}
}

func TestAConflictNamesEveryDifference(t *testing.T) {
	a, b, c := newSource("a", 3, tcp("web", 81)), newSource("b", 1, tcp("web", 80)), newSource("c", 2)
	c.spec.ClusterIP, c.spec.IPFamilies = corev1.ClusterIPNone, []corev1.IPFamily{v6, v4}
	merged := mcs.Merge([]mcs.Export{a.export(t), b.export(t), c.export(t)})
	assert.Equal(t, []corev1.IPFamily{v4, v6}, merged.Spec.IPFamilies)
	assert.Equal(t, "PortConflict,TypeConflict,IPFamilyConflict", conflictOf(merged).Reason)
	assert.Equal(t, "the oldest export, in cluster b, takes precedence; these differ from it: ports in a, c; headlessness in c; ipFamilies in c", conflictOf(merged).Message)
}

func TestPortsAreUnited(t *testing.T) {
	type ports = []corev1.ServicePort
	for name, test := range map[string]struct {
		older, newer ports
		want         map[string]int32
		reason       string
	}{
		"order does not count":  {ports{tcp("a", 1), tcp("b", 2)}, ports{tcp("b", 2), tcp("a", 1)}, map[string]int32{"a": 1, "b": 2}, "NoConflicts"},
		"a further port":        {ports{tcp("a", 1)}, ports{tcp("a", 1), tcp("b", 2)}, map[string]int32{"a": 1, "b": 2}, "PortConflict"},
		"one name, two numbers": {ports{tcp("a", 1)}, ports{tcp("a", 2)}, map[string]int32{"a": 1}, "PortConflict"},
		"one number, two names": {ports{tcp("a", 1)}, ports{tcp("b", 1)}, map[string]int32{"a": 1}, "PortConflict"},
		"another protocol":      {ports{tcp("a", 1)}, ports{{Name: "b", Protocol: "UDP", Port: 1}}, map[string]int32{"a": 1, "b": 1}, "PortConflict"},
		"unnamed and alone":     {ports{tcp("", 1)}, ports{tcp("", 2)}, map[string]int32{"": 1}, "PortConflict"},
		"unnamed among others":  {ports{tcp("", 1)}, ports{tcp("b", 2)}, map[string]int32{"tcp-1": 1, "b": 2}, "PortConflict"},
		"that name is taken":    {ports{tcp("", 1)}, ports{tcp("tcp-1", 2)}, map[string]int32{"tcp-1-2": 1, "tcp-1": 2}, "PortConflict"},
		"none":                  {nil, nil, map[string]int32{}, "NoConflicts"},
	} {
		t.Run(name, func(t *testing.T) {
			merged := mcs.Merge([]mcs.Export{newSource("a", 2, test.newer...).export(t), newSource("b", 1, test.older...).export(t)})
			assert.NotNil(t, merged.Spec.Ports)
			assert.Equal(t, test.want, numbers(merged.Spec.Ports))
			assert.Equal(t, test.reason, conflictOf(merged).Reason)
		})
	}
}

func TestSomeServicesCannotBeExported(t *testing.T) {
	for _, test := range []struct {
		service *corev1.Service
		reason  string
	}{
		{nil, "NoService"},
		{&corev1.Service{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName}}, "InvalidServiceType"},
		{mcs.Derive(key, mcsv1.ServiceImportSpec{}, nil), "InvalidServiceType"},
	} {
		_, err := mcs.NewExport(mcs.Cluster{}, &mcsv1.ServiceExport{}, test.service, nil)
		assert.True(t, reconcile.HasReason(err, test.reason), "%v", err)
	}
}

func TestBadMetadataIsLeftOutAndNamed(t *testing.T) {
	s := newSource("a", 1)
	s.object.Spec.ExportedLabels = map[string]string{"good": "yes", "no spaces": "x", "value": "a b", mcs.ImportedLabel: "false"}
	s.object.Spec.ExportedAnnotations = map[string]string{"huge": strings.Repeat("x", 40<<10)}
	export := s.export(t)
	assert.Equal(t, map[string]string{"good": "yes"}, export.Labels)
	assert.Empty(t, export.Annotations)
	for _, field := range []string{"exportedLabels[no spaces]", "exportedLabels[value]", mcs.ImportedLabel, "spec.exportedAnnotations"} {
		assert.Contains(t, strings.Join(export.Flaws(), "\n"), field)
	}
}

func TestAnImportRemembersUnreachableExporters(t *testing.T) {
	away, here := newSource("away", 1, tcp("a", 1)), newSource("here", 2, tcp("b", 2))
	away.spec.ClusterIP, away.object.Spec.ExportedLabels = corev1.ClusterIPNone, map[string]string{"team": "cart"}
	before := mcs.Merge([]mcs.Export{away.export(t)})
	current := mcs.Render(key, before.Shape, nil, nil)
	current.Status = mcs.ImportStatus(current, before, nil)
	seen := []mcs.Export{here.export(t)}

	merged, ok := mcs.Sources{Exports: seen, Unseen: []string{"away", "other"}}.Resolve(current)
	require.True(t, ok)
	assert.Equal(t, mcs.Merge(append(seen, away.export(t))).Shape, merged.Shape)
	assert.Equal(t, []string{"away", "here"}, merged.Clusters)
	assert.Nil(t, conflictOf(merged), "it is unknown")

	merged, _ = mcs.Sources{Exports: seen, Lost: []string{"away"}}.Resolve(current)
	assert.Equal(t, mcs.Merge(seen), merged)

	merged, ok = mcs.Sources{Lost: []string{"away"}}.Resolve(current)
	require.True(t, ok)
	assert.Equal(t, before.Shape, merged.Shape)
	current.Status = mcs.ImportStatus(current, merged, nil)
	assert.Equal(t, "Pending", current.Status.Conditions[0].Reason)
	merged, _ = mcs.Sources{Unseen: []string{"away"}}.Resolve(current)
	assert.Equal(t, current.Status, mcs.ImportStatus(current, merged, nil), "a restart brings no endpoints back")

	strangers := mcs.Sources{Unseen: []string{"other"}, Lost: []string{"another"}}
	_, ok = strangers.Resolve(current)
	assert.False(t, ok)
	current.Status = mcsv1.ServiceImportStatus{}
	_, ok = strangers.Resolve(current)
	assert.True(t, ok, "without a status, anyone may be the exporter")
}
