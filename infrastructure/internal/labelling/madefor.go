package labelling

import (
	"maps"
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// OtherCluster returns the name of the HetznerCluster that a resource's labels say it was made for, unless that
// is clusterName. It tells apart the resources of clusters that were given the same owner ID.
func OtherCluster(resourceName string, labels map[string]string, clusterName string) string {
	var clusters []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if name, ok := strings.CutPrefix(key, infrav1.ClusterLabelPrefix); ok && labels[key] == infrav1.ClusterLabelValue {
			clusters = append(clusters, name)
		}
	}
	// Of several, the one that the resource is named after made it. In sorted order, the longest match comes last.
	for _, name := range slices.Backward(clusters) {
		if resourceName == name || strings.HasPrefix(resourceName, name+"-") {
			clusters = []string{name}
			break
		}
	}
	if i := slices.IndexFunc(clusters, func(name string) bool { return name != clusterName }); i >= 0 {
		return clusters[i]
	}
	return ""
}
