package mcs_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/werft-capi/werft/exp/internal/mcs"
)

// addSlice gives the source a slice in which each port leads to its number plus 8000.
func (s *source) addSlice(family discoveryv1.AddressType, addresses ...string) {
	slice := discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: "cart-" + addresses[0]}, AddressType: family}
	for _, port := range s.spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: new(port.Port + 8000)})
	}
	for _, address := range addresses {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true)},
			Hostname: new("cart-0"), NodeName: new("node"), Zone: new("fsn1"), TargetRef: &corev1.ObjectReference{Name: "cart-0"},
			Hints: &discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: "elsewhere"}}},
		})
	}
	s.slices = append(s.slices, slice)
}

func TestDerivedNameFollowsTheConvention(t *testing.T) {
	// printf shop/cart | openssl dgst -sha256 -binary | basenc --base32hex
	assert.Equal(t, "derived-bsqa4s8pq5", mcs.DerivedName(key))
}

func TestSlicesCarryOnlyWhatAnotherClusterCanUse(t *testing.T) {
	s := newSource("east", 1, tcp("web", 80))
	s.addSlice(discoveryv1.AddressTypeIPv4, "10.1.0.5", "10.2.0.5", "::ffff:10.1.0.6")
	s.addSlice(discoveryv1.AddressTypeIPv4, "192.0.2.1")
	s.addSlice(discoveryv1.AddressTypeIPv6, "fd00:1::5")
	s.addSlice(discoveryv1.AddressTypeFQDN, "10.1.0.7")
	export := s.export(t)
	require.Len(t, export.Flaws(), 1)
	assert.Contains(t, export.Flaws()[0], "outside the cluster's pod CIDRs")

	remote := mcs.Slices(key, export.Spec, export, "west")
	require.Len(t, remote, 1)
	assert.Equal(t, []discoveryv1.Endpoint{{
		Addresses: []string{"10.1.0.5"}, Conditions: s.slices[0].Endpoints[0].Conditions, Hostname: new("cart-0"), Zone: new("fsn1"),
	}}, remote[0].Endpoints)
	assert.Equal(t, s.slices[0].Ports, remote[0].Ports)
	assert.Equal(t, map[string]string{
		"werft-capi.github.io/imported":             "true",
		"endpointslice.kubernetes.io/managed-by":    "mesh.werft-capi.github.io",
		"kubernetes.io/service-name":                mcs.DerivedName(key),
		"multicluster.kubernetes.io/service-name":   "cart",
		"multicluster.kubernetes.io/source-cluster": "east",
	}, remote[0].Labels)
	assert.Equal(t, new("node"), mcs.Slices(key, export.Spec, export, "east")[0].Endpoints[0].NodeName)
}

func TestHintsFollowTheImport(t *testing.T) {
	s := newSource("east", 1, tcp("web", 80))
	s.addSlice(discoveryv1.AddressTypeIPv4, "10.1.0.5")
	export := s.export(t)
	hints := func(distribution, target string) *discoveryv1.EndpointHints {
		spec := export.Spec
		spec.TrafficDistribution = &distribution
		return mcs.Slices(key, spec, export, target)[0].Endpoints[0].Hints
	}
	zone := []discoveryv1.ForZone{{Name: "fsn1"}}
	assert.Nil(t, hints("example.com/custom", "west"))
	assert.Equal(t, &discoveryv1.EndpointHints{ForZones: zone}, hints("PreferClose", "west"))
	assert.Equal(t, &discoveryv1.EndpointHints{ForZones: zone}, hints("PreferSameZone", "west"))
	assert.Equal(t, &discoveryv1.EndpointHints{ForZones: zone, ForNodes: []discoveryv1.ForNode{{Name: "node"}}}, hints("PreferSameNode", "east"))
	assert.Equal(t, []discoveryv1.ForNode{{Name: "another-cluster.invalid"}}, hints("PreferSameNode", "west").ForNodes)
}

func TestAServiceWithoutPortsServesOnlyAHeadlessImport(t *testing.T) {
	s := newSource("east", 1)
	s.spec.ClusterIP, s.spec.IPFamilies, s.cluster.PodCIDRs = corev1.ClusterIPNone, []corev1.IPFamily{v4, v6}, []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}
	s.addSlice(discoveryv1.AddressTypeIPv4, "10.1.0.5")
	export := s.export(t)
	assert.Equal(t, []corev1.IPFamily{v4}, export.Spec.IPFamilies)
	headless := mcs.Slices(key, export.Spec, export, "west")
	require.Len(t, headless, 1)
	assert.Contains(t, headless[0].Labels, corev1.IsHeadlessService)
	assert.Empty(t, mcs.Slices(key, newSource("west", 0, tcp("web", 80)).export(t).Spec, export, "west"))
}

func TestTheDerivedServiceKeepsItsFirstFamily(t *testing.T) {
	spec := func(families ...corev1.IPFamily) mcsv1.ServiceImportSpec {
		return mcsv1.ServiceImportSpec{Type: mcsv1.ClusterSetIP, IPFamilies: families}
	}
	service := mcs.Derive(key, spec(v6, v4), nil)
	assert.Equal(t, []corev1.IPFamily{v6}, service.Spec.IPFamilies)
	assert.Equal(t, corev1.IPFamilyPolicyPreferDualStack, *service.Spec.IPFamilyPolicy)
	assert.False(t, mcs.AskFor(service, []string{"10.96.0.9"}))

	service.Spec.IPFamilies, service.Spec.ClusterIPs = []corev1.IPFamily{v6, v4}, []string{"fd00::9", "10.96.0.9"}
	imp := mcs.Render(key, mcs.Shape{Spec: spec(v4, v6)}, service, nil)
	assert.Equal(t, service.Spec.ClusterIPs, imp.Spec.IPs)
	assert.Equal(t, service.Spec.IPFamilies, imp.Spec.IPFamilies, "in the order of the addresses")
	assert.True(t, mcs.Fits(service, spec(v4, v6)))
	assert.False(t, mcs.Fits(service, spec(v4)))
	assert.Equal(t, []string{"fd00::9"}, mcs.Derive(key, spec(v6), service).Spec.ClusterIPs)
}

func TestLabelsThatOthersAddToAnImportStay(t *testing.T) {
	imp := mcs.Render(key, mcs.Shape{Labels: map[string]string{"a": "1", "b": "1"}, Annotations: map[string]string{"c": "1"}}, nil, nil)
	imp.Labels["theirs"], imp.Annotations["theirs"] = "1", "1"
	imp = mcs.Render(key, mcs.Shape{Labels: map[string]string{"b": "2"}}, nil, imp)
	assert.Equal(t, map[string]string{"b": "2", "theirs": "1", mcs.ImportedLabel: "true"}, imp.Labels)
	assert.Equal(t, map[string]string{"theirs": "1", "werft-capi.github.io/exported-labels": "b"}, imp.Annotations)
}

func TestAForeignImportKeepsTheAddressesOfItsAuthor(t *testing.T) {
	derived := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "derived-x"}, Spec: corev1.ServiceSpec{ClusterIPs: []string{"10.96.0.9"}}}
	for _, test := range []struct{ written, served []string }{{nil, derived.Spec.ClusterIPs}, {[]string{"192.0.2.1"}, []string{"192.0.2.1"}}} {
		foreign := &mcsv1.ServiceImport{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"a": "b"}}, Spec: mcsv1.ServiceImportSpec{IPs: test.written}}
		attached := mcs.Attach(foreign, derived)
		assert.Equal(t, test.served, attached.Spec.IPs)
		assert.Equal(t, "derived-x", attached.Annotations[mcs.DerivedServiceAnnotation])
		assert.Equal(t, foreign, mcs.Detach(attached))

		attached.Spec.IPs = []string{"192.0.2.2"}
		assert.Equal(t, attached.Spec.IPs, mcs.Attach(attached, derived).Spec.IPs, "also those given later")
		assert.Equal(t, attached.Spec.IPs, mcs.Detach(attached).Spec.IPs)
	}
}
