// Package labelling decides the labels of Hetzner resources.
package labelling

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/usertext"
)

// ClusterKey returns the key of CAPH's label for a HetznerCluster.
func ClusterKey(clusterName string) string { return infrav1.ClusterLabelPrefix + clusterName }

// ForCluster returns the labels of a resource that a cluster creates in a role.
func ForCluster(cluster *infrav1.HetznerCluster, ownerID string, role infrav1.ResourceRole) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, cluster.Spec.HCloudLabels)
	labels[infrav1.OwnerLabel], labels[infrav1.RoleLabel] = ownerID, string(role)
	MarkCluster(labels, cluster.Name)
	return labels
}

// MarkCluster adds CAPH's label for a HetznerCluster, unless its name is too long for a label.
func MarkCluster(labels map[string]string, clusterName string) {
	if key := ClusterKey(clusterName); len(validation.IsQualifiedName(key)) == 0 {
		labels[key] = infrav1.ClusterLabelValue
	}
}

// HasCluster reports whether labels hold the one that MarkCluster adds.
func HasCluster(labels map[string]string, clusterName string) bool {
	return labels[ClusterKey(clusterName)] == infrav1.ClusterLabelValue
}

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

// ForServer returns the labels of a machine's server. own are the machine's, which win over the cluster's.
func ForServer(cluster *infrav1.HetznerCluster, ownerID, machineName string, controlPlane bool, own map[string]string) map[string]string {
	labels := ForCluster(cluster, ownerID, infrav1.MachineServerRole)
	maps.Copy(labels, own)
	labels[infrav1.MachineNameLabel] = MachineName(machineName)
	labels[infrav1.MachineTypeLabel] = infrav1.MachineTypeWorker
	if controlPlane {
		labels[infrav1.MachineTypeLabel] = infrav1.MachineTypeControlPlane
	}
	return labels
}

// MachineName returns the value of infrav1.MachineNameLabel for the HCloudMachine of a name.
func MachineName(name string) string {
	if len(name) > validation.LabelValueMaxLength {
		return infrav1.Hostname(name)
	}
	return name
}

// UserKeys returns the keys in labels that the user chose, in order.
func UserKeys(labels map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(labels)), reserved)
}

// Merge returns a resource's labels with want added, and without the keys in added that are wanted no
// more. Labels that others put there stay.
func Merge(current, want map[string]string, added []string) map[string]string {
	merged := make(map[string]string, len(current)+len(want))
	maps.Copy(merged, current)
	for _, key := range added {
		delete(merged, key)
	}
	maps.Copy(merged, want)
	return merged
}

// maxLabels is also the limit of hcloudLabels. The record annotation holds each key, and must fit the object.
const maxLabels = 256

// Parse reads "key=value,key=value". Line breaks separate too, and white space around a part is dropped.
func Parse(text string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range strings.FieldsFunc(usertext.TrimBOM(text), func(r rune) bool { return r == ',' || r == '\n' }) {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		key, value, _ := strings.Cut(pair, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if err := Check(key, value); err != nil {
			return nil, err
		}
		if labels[key] = value; len(labels) > maxLabels {
			return nil, fmt.Errorf("there are more than %d labels: remove some", maxLabels)
		}
	}
	return labels, nil
}

// Check says what is wrong with a user's label.
func Check(key, value string) error {
	switch {
	case reserved(key):
		return fmt.Errorf("the key %q is the provider's or Hetzner's own: choose another", key)
	case len(validation.IsQualifiedName(key)) > 0:
		return fmt.Errorf("the key %q is not valid: use an optional DNS prefix with /, then %s", key, labelRule)
	case len(validation.IsValidLabelValue(value)) > 0:
		return fmt.Errorf("the value %q of %q is not valid: use %s", value, key, labelRule)
	}
	return nil
}

const labelRule = "up to 63 letters, digits, dashes, underscores and dots that start and end with a letter or digit"

func reserved(key string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	return key == infrav1.MachineNameLabel || key == infrav1.MachineTypeLabel ||
		slices.ContainsFunc([]string{infrav1.Prefix, infrav1.ClusterLabelPrefix, "hetzner.cloud/"}, hasPrefix)
}
