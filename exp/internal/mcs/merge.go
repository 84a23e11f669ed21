package mcs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Import is what the exports of one name add up to.
type Import struct {
	Shape
	// Clusters are those that export it, sorted.
	Clusters []string
	// Oldest is the cluster whose export decides.
	Oldest    string
	Conflicts []Conflict
	// Provisional is set while an exporter has not been read yet. Conflicts are unknown until then.
	Provisional bool
	// Withdrawn is set when every exporter is lost.
	Withdrawn bool
}

// Conflict is a property in which some exports differ from the oldest.
type Conflict struct {
	Reason   mcsv1.ServiceExportConditionReason
	Property string
	Clusters []string
}

var properties = []struct {
	reason mcsv1.ServiceExportConditionReason
	name   string
	agree  func(a, b Shape) bool
}{
	{mcsv1.ServiceExportReasonPortConflict, "ports", func(a, b Shape) bool { return samePorts(a.Spec.Ports, b.Spec.Ports) }},
	{mcsv1.ServiceExportReasonTypeConflict, "headlessness", func(a, b Shape) bool { return a.Spec.Type == b.Spec.Type }},
	{mcsv1.ServiceExportReasonSessionAffinityConflict, "sessionAffinity", func(a, b Shape) bool {
		return a.Spec.SessionAffinity == b.Spec.SessionAffinity
	}},
	{mcsv1.ServiceExportReasonSessionAffinityConfigConflict, "sessionAffinityConfig", func(a, b Shape) bool {
		return equality.Semantic.DeepEqual(a.Spec.SessionAffinityConfig, b.Spec.SessionAffinityConfig)
	}},
	{mcsv1.ServiceExportReasonLabelsConflict, "exportedLabels", func(a, b Shape) bool { return maps.Equal(a.Labels, b.Labels) }},
	{mcsv1.ServiceExportReasonAnnotationsConflict, "exportedAnnotations", func(a, b Shape) bool { return maps.Equal(a.Annotations, b.Annotations) }},
	{mcsv1.ServiceExportReasonInternalTrafficPolicyConflict, "internalTrafficPolicy", func(a, b Shape) bool {
		return equality.Semantic.DeepEqual(a.Spec.InternalTrafficPolicy, b.Spec.InternalTrafficPolicy)
	}},
	{mcsv1.ServiceExportReasonTrafficDistributionConflict, "trafficDistribution", func(a, b Shape) bool {
		return equality.Semantic.DeepEqual(a.Spec.TrafficDistribution, b.Spec.TrafficDistribution)
	}},
	{mcsv1.ServiceExportReasonIPFamilyConflict, "ipFamilies", func(a, b Shape) bool {
		return slices.Equal(slices.Sorted(slices.Values(a.Spec.IPFamilies)), slices.Sorted(slices.Values(b.Spec.IPFamilies)))
	}},
}

// Merge resolves at least one export. Ports and IP families are the union, and the oldest export decides the rest.
func Merge(exports []Export) Import {
	exports = byAge(exports)
	oldest := exports[0]
	merged := Import{Shape: unite(oldest.Shape, exports), Clusters: clustersOf(exports), Oldest: oldest.Cluster.ID}
	for _, property := range properties {
		var differing []Export
		for _, export := range exports[1:] {
			if !property.agree(oldest.Shape, export.Shape) {
				differing = append(differing, export)
			}
		}
		if len(differing) > 0 {
			merged.Conflicts = append(merged.Conflicts, Conflict{Reason: property.reason, Property: property.name, Clusters: clustersOf(differing)})
		}
	}
	return merged
}

// byAge breaks ties by cluster, since a creation time has only seconds.
func byAge(exports []Export) []Export {
	return slices.SortedFunc(slices.Values(exports), func(a, b Export) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Cluster.ID, b.Cluster.ID))
	})
}

func clustersOf(exports []Export) []string {
	var clusters []string
	for _, export := range exports {
		clusters = append(clusters, export.Cluster.ID)
	}
	slices.Sort(clusters)
	return clusters
}

// unite adds to base the ports and families of exports, which are sorted by age.
func unite(base Shape, exports []Export) Shape {
	base.Spec = *base.Spec.DeepCopy()
	for _, export := range exports {
		base.Spec.Ports = addPorts(base.Spec.Ports, export.Spec.Ports)
		for _, family := range export.Spec.IPFamilies {
			if !slices.Contains(base.Spec.IPFamilies, family) {
				base.Spec.IPFamilies = append(base.Spec.IPFamilies, family)
			}
		}
	}
	base.Spec.Ports = nameAll(base.Spec.Ports)
	return base
}

// Sources is what is known of one name in all clusters of the set.
type Sources struct {
	Exports []Export
	// Unseen clusters have not been read yet, and Lost ones are past their grace period.
	Unseen, Lost []string
}

// Resolve returns the import that a cluster should have, if any. current is the one that we gave it, or nil.
// That is the only record of what an unreachable cluster exports.
func (s Sources) Resolve(current *mcsv1.ServiceImport) (Import, bool) {
	if unseen := exportersAmong(current, s.Unseen); len(unseen) > 0 {
		clusters := slices.Sorted(slices.Values(append(unseen, clustersOf(s.Exports)...)))
		exports := byAge(s.Exports)
		if len(current.Spec.Ports) > 1 {
			// One of these may have had no name, and so have won over the others without one.
			for i := range exports {
				exports[i].Spec.Ports = slices.DeleteFunc(slices.Clone(exports[i].Spec.Ports), named(""))
			}
		}
		return Import{Shape: unite(shapeOf(current), exports), Clusters: clusters, Provisional: true}, true
	}
	if len(s.Exports) > 0 {
		return Merge(s.Exports), true
	}
	// The import stays, so that its address is the same when the exporter returns.
	if lost := exportersAmong(current, s.Lost); len(lost) > 0 {
		return Import{Shape: unite(shapeOf(current), nil), Clusters: lost, Withdrawn: true}, true
	}
	return Import{}, false
}

// exportersAmong counts every cluster in if the import has no status, as after a restore.
func exportersAmong(current *mcsv1.ServiceImport, clusters []string) []string {
	if current == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(slices.Values(clusters)), func(id string) bool {
		return len(current.Status.Clusters) > 0 && !slices.Contains(current.Status.Clusters, mcsv1.ClusterStatus{Cluster: id})
	})
}

func named(name string) func(mcsv1.ServicePort) bool {
	return func(port mcsv1.ServicePort) bool { return port.Name == name }
}

func numberedLike(other mcsv1.ServicePort) func(mcsv1.ServicePort) bool {
	return func(port mcsv1.ServicePort) bool { return port.Protocol == other.Protocol && port.Port == other.Port }
}

// addPorts appends those of more whose name and whose number are both free.
func addPorts(ports, more []mcsv1.ServicePort) []mcsv1.ServicePort {
	for _, port := range more {
		if !slices.ContainsFunc(ports, named(port.Name)) && !slices.ContainsFunc(ports, numberedLike(port)) {
			ports = append(ports, *port.DeepCopy())
		}
	}
	return ports
}

// nameAll names the port that has no name, which a Service allows only if it is alone.
func nameAll(ports []mcsv1.ServicePort) []mcsv1.ServicePort {
	if len(ports) == 0 {
		return []mcsv1.ServicePort{} // The CRD refuses null.
	}
	if i := slices.IndexFunc(ports, named("")); i >= 0 && len(ports) > 1 {
		base := fmt.Sprintf("%s-%d", strings.ToLower(string(ports[i].Protocol)), ports[i].Port)
		name := base
		for n := 2; slices.ContainsFunc(ports, named(name)); n++ {
			name = fmt.Sprintf("%s-%d", base, n)
		}
		ports[i].Name = name
	}
	return ports
}

// samePorts ignores the order.
func samePorts(a, b []mcsv1.ServicePort) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(port mcsv1.ServicePort) bool {
		i := slices.IndexFunc(b, named(port.Name))
		return i < 0 || !equality.Semantic.DeepEqual(port, b[i])
	})
}

// servedAs returns the port of the import that leads to an export's port of this name. It goes by protocol and
// number, so that a port reaches only the clusters that expose it.
func servedAs(merged, exported []mcsv1.ServicePort, name string) (mcsv1.ServicePort, bool) {
	if i := slices.IndexFunc(exported, named(name)); i >= 0 {
		if j := slices.IndexFunc(merged, numberedLike(exported[i])); j >= 0 {
			return merged[j], true
		}
	}
	return mcsv1.ServicePort{}, false
}
