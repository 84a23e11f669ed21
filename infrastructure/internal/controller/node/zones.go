package node

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/record"
)

// A Node's zone is its location, since Hetzner has no zones within one any more. Hetzner's cloud controller manager
// gives it a datacenter instead. Volumes and pods are bound by the zone, so a cluster that has had such Nodes keeps to that.

// formerDatacenters are the zones that Hetzner's cloud controller manager gives cloud servers, by location. In any
// later location it takes the location.
var formerDatacenters = map[string]string{
	"fsn1": "fsn1-dc14", "nbg1": "nbg1-dc3", "hel1": "hel1-dc2", "ash": "ash-dc1", "hil": "hil-dc1", "sin": "sin-dc1",
}

var datacenterSuffix = regexp.MustCompile(`^dc\d{1,3}$`)

// zoneOf returns the zone that the record gives a machine's new Node.
func zoneOf(machine machineindex.Machine, zones infrav1.ZonesRecord) string {
	location := machine.Topology.Location
	switch {
	case len(zones.Servers) == 0 && zones.Hosts != infrav1.ZoneIsDatacenter:
		return location
	case machine.ServerID != 0:
		return cmp.Or(serverZone(zones, location), formerDatacenters[location], location)
	case zones.Hosts == infrav1.ZoneIsLocation:
		return location
	default:
		return machine.Topology.Datacenter
	}
}

// newZone is zoneOf, but brings no second zone to a location whose cloud servers all have the location as theirs.
func newZone(ctx context.Context, workload client.Reader, s scope, zones infrav1.ZonesRecord) (string, error) {
	zone, location := zoneOf(s.machine, zones), s.machine.Topology.Location
	if zone == location || s.machine.ServerID == 0 || serverZone(zones, location) != "" || metav1.HasLabel(s.node.ObjectMeta, corev1.LabelTopologyZone) {
		return zone, nil
	}
	var nodes corev1.NodeList
	if err := workload.List(ctx, &nodes, client.MatchingLabels{corev1.LabelTopologyZone: location}, client.UnsafeDisableDeepCopy); err != nil {
		return "", fmt.Errorf("listing Nodes: %w", err)
	}
	for i := range nodes.Items {
		if _, cloud := infrav1.ParseCloudProviderID(nodes.Items[i].Spec.ProviderID); cloud {
			return location, nil
		}
	}
	return zone, nil
}

// serverZone returns the zone on record for the cloud servers in a location, or nothing.
func serverZone(zones infrav1.ZonesRecord, location string) string {
	if i := slices.IndexFunc(zones.Servers, func(zone string) bool { return strings.HasPrefix(zone, location+"-") }); i >= 0 {
		return zones.Servers[i]
	}
	return ""
}

// learnZone adds what a Node's zone tells. A zone that names neither a location nor a datacenter is a person's, and is
// not handed on. A kubelet can label its own Node, so the first zone of a location stays.
func learnZone(zones *infrav1.ZonesRecord, node *corev1.Node) {
	location, rest, _ := strings.Cut(node.Labels[corev1.LabelTopologyZone], "-")
	if formerDatacenters[location] == "" || node.Spec.ProviderID == "" {
		return
	}
	_, cloud := infrav1.ParseCloudProviderID(node.Spec.ProviderID)
	switch datacenter := datacenterSuffix.MatchString(rest); {
	case cloud && datacenter && serverZone(*zones, location) == "":
		zones.Servers = append(zones.Servers, location+"-"+rest)
	case !cloud && datacenter:
		zones.Hosts = infrav1.ZoneIsDatacenter
	case !cloud && rest == "" && zones.Hosts == "":
		zones.Hosts = infrav1.ZoneIsLocation
	}
}

// clusterZones returns the zones on record, with what this Node tells. For a Node that needs a zone it asks the other
// Nodes too, whose own reconciles may not have run yet.
func clusterZones(ctx context.Context, workload client.Reader, s scope) (infrav1.ZonesRecord, error) {
	zones := record.Of(s.hetzner).Zones
	if metav1.HasLabel(s.node.ObjectMeta, corev1.LabelTopologyZone) {
		learnZone(&zones, s.node)
		return zones, nil
	}
	options := []client.ListOption{client.UnsafeDisableDeepCopy}
	// Most Nodes of a large cluster have the location as their zone, which tells a cloud server nothing.
	if others, err := labels.Parse(corev1.LabelTopologyZone + "!=" + s.machine.Topology.Location); err == nil && s.machine.ServerID != 0 {
		options = append(options, client.MatchingLabelsSelector{Selector: others})
	}
	var nodes corev1.NodeList
	if err := workload.List(ctx, &nodes, options...); err != nil {
		return zones, fmt.Errorf("listing Nodes: %w", err)
	}
	for i := range nodes.Items {
		learnZone(&zones, &nodes.Items[i])
	}
	return zones, nil
}

// recordZones keeps the zones for when the Nodes that have them are gone. A cluster without datacenters needs no record.
func (r *Reconciler) recordZones(ctx context.Context, hetzner *infrav1.HetznerCluster, zones infrav1.ZonesRecord) error {
	if (len(zones.Servers) == 0 && zones.Hosts != infrav1.ZoneIsDatacenter) || annotations.IsExternallyManaged(hetzner) {
		return nil
	}
	store := record.NewStore(r.Client, hetzner.DeepCopy(), infrav1.HetznerClusterFinalizer)
	if equality.Semantic.DeepEqual(store.Zones, zones) {
		return nil
	}
	if store.OwnerID == "" {
		return nil // The cluster's own reconcile makes the record first.
	}
	if err := store.Update(ctx, func(stored *infrav1.Record) { stored.Zones = zones }); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Recorded the zones of the cluster's Nodes", "servers", zones.Servers, "hosts", zones.Hosts)
	return nil
}
