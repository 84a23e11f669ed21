package mcs

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Slices returns the EndpointSlices that an export adds to an import in the cluster target.
// Each mirrors one of the Service's own, so a change to that rewrites no other.
func Slices(key types.NamespacedName, spec mcsv1.ServiceImportSpec, export Export, target string) []*discoveryv1.EndpointSlice {
	// Only a headless Service does without ports.
	portless := spec.Type == mcsv1.Headless && len(export.Spec.Ports) == 0
	var imported []*discoveryv1.EndpointSlice
	for i := range export.Slices {
		source := &export.Slices[i]
		if !slices.Contains(spec.IPFamilies, corev1.IPFamily(source.AddressType)) {
			continue
		}
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Namespace: key.Namespace, Name: SliceName(key, export.Cluster.ID, source), Labels: sliceLabels(key, spec, export)},
			AddressType: source.AddressType,
		}
		for _, port := range source.Ports {
			if served, ok := servedAs(spec.Ports, export.Spec.Ports, ptr.Deref(port.Name, "")); ok {
				slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &served.Name, Protocol: &served.Protocol, AppProtocol: served.AppProtocol, Port: port.Port})
			}
		}
		for _, endpoint := range source.Endpoints {
			if endpoint = importEndpoint(endpoint, export.Cluster, target); len(endpoint.Addresses) > 0 {
				endpoint.Hints = hints(endpoint, ptr.Deref(spec.TrafficDistribution, ""))
				slice.Endpoints = append(slice.Endpoints, endpoint)
			}
		}
		if len(slice.Endpoints) > 0 && (len(slice.Ports) > 0 || portless) {
			imported = append(imported, slice)
		}
	}
	return imported
}

func sliceLabels(key types.NamespacedName, spec mcsv1.ServiceImportSpec, export Export) map[string]string {
	labels := map[string]string{
		ImportedLabel:                "true",
		discoveryv1.LabelManagedBy:   SliceManager,
		discoveryv1.LabelServiceName: DerivedName(key),
		mcsv1.LabelServiceName:       key.Name,
		mcsv1.LabelSourceCluster:     export.Cluster.ID,
	}
	if spec.Type == mcsv1.Headless {
		labels[corev1.IsHeadlessService] = "" // kube-proxy does not watch these.
	}
	return labels
}

// importEndpoint drops the node of a remote endpoint, or kube-proxy on a node of that name would take it for its own.
func importEndpoint(source discoveryv1.Endpoint, from Cluster, target string) discoveryv1.Endpoint {
	endpoint := discoveryv1.Endpoint{Conditions: source.Conditions, Hostname: source.Hostname, Zone: source.Zone}
	for _, address := range source.Addresses {
		if from.owns(address) {
			endpoint.Addresses = append(endpoint.Addresses, address)
		}
	}
	if from.ID == target {
		endpoint.NodeName = source.NodeName
	}
	return endpoint
}

// remoteNode stands in a hint for the nodes of other clusters. kube-proxy follows hints only if every endpoint has one.
const remoteNode = "another-cluster.invalid"

// hints are what kube-proxy knows of a traffic distribution. The source's would follow its own Service, not the import.
func hints(endpoint discoveryv1.Endpoint, distribution string) *discoveryv1.EndpointHints {
	var hints discoveryv1.EndpointHints
	switch distribution {
	case corev1.ServiceTrafficDistributionPreferSameNode:
		hints.ForNodes = []discoveryv1.ForNode{{Name: ptr.Deref(endpoint.NodeName, remoteNode)}}
	case corev1.ServiceTrafficDistributionPreferSameZone, preferClose:
	default:
		return nil
	}
	if zone := ptr.Deref(endpoint.Zone, ""); zone != "" {
		hints.ForZones = []discoveryv1.ForZone{{Name: zone}}
	}
	if hints.ForNodes == nil && hints.ForZones == nil {
		return nil
	}
	return &hints
}

// preferClose is the older name of PreferSameZone.
const preferClose = "PreferClose"

// Tunnels say which of a cluster's pods another cluster can reach.
type Tunnels struct {
	// Up holds the pod CIDRs of the nodes whose tunnel carries traffic, and Closing of those whose tunnel is about to stop.
	Up, Closing []netip.Prefix
}

// Restrict lowers the conditions of the endpoints in a result of Slices to those of their nodes' tunnels.
// An endpoint behind a closing tunnel counts as terminating, so kube-proxy uses it only if no other is ready.
func (t Tunnels) Restrict(imported *discoveryv1.EndpointSlice) {
	for i := range imported.Endpoints {
		// Addresses after the first have no meaning.
		address, conditions := imported.Endpoints[i].Addresses[0], &imported.Endpoints[i].Conditions
		switch {
		case within(t.Up, address):
		case within(t.Closing, address):
			if conditions.Serving == nil {
				conditions.Serving = conditions.Ready
			}
			conditions.Ready, conditions.Terminating = new(false), new(true)
		default:
			conditions.Ready, conditions.Serving = new(false), new(false)
		}
	}
}
