// Package mcs computes the objects of the Multi-Cluster Services API (KEP-1645) from what the clusters export.
// It has no client, and changes nothing that it is given.
package mcs

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	ownPrefix = "werft-capi.github.io/"

	// ImportedLabel marks the ServiceImports, Services and EndpointSlices that are ours. The usual managed-by label
	// would not do, since an export may carry that one.
	ImportedLabel = ownPrefix + "imported"
	// ImportAnnotation names the import of a derived Service. A label could not hold every name.
	ImportAnnotation = ownPrefix + "service-import"
	// DerivedServiceAnnotation names the derived Service of an import.
	DerivedServiceAnnotation = "multicluster.kubernetes.io/derived-service"
	// DerivedPrefix starts the name of every derived Service.
	DerivedPrefix = "derived-"
	// SliceManager is the value of our EndpointSlices' managed-by label.
	SliceManager = "mesh.werft-capi.github.io"

	// These two list the keys that an import has from its exports, as opposed to those that others have added.
	exportedLabelsAnnotation      = ownPrefix + "exported-labels"
	exportedAnnotationsAnnotation = ownPrefix + "exported-annotations"
	// assignedIPsAnnotation holds the addresses that we gave to someone else's import.
	assignedIPsAnnotation = ownPrefix + "assigned-ips"
)

// Ours reports whether the mesh made obj.
func Ours(obj metav1.Object) bool {
	return obj.GetLabels()[ImportedLabel] == "true" || obj.GetLabels()[discoveryv1.LabelManagedBy] == SliceManager
}

// DerivedName is the name of an import's derived Service. Other implementations arrive at the same.
func DerivedName(key types.NamespacedName) string {
	return DerivedPrefix + digest(key.String())
}

// SliceName is the name under which a cluster's EndpointSlice is imported. An address type cannot change, so it counts too.
func SliceName(key types.NamespacedName, cluster string, source *discoveryv1.EndpointSlice) string {
	return DerivedName(key) + "-" + cluster + "-" + digest(source.Name+"/"+string(source.AddressType))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.HexEncoding.EncodeToString(sum[:])[:10])
}
