package mcs

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/werft-capi/werft/internal/reconcile"
)

// maxExportedBytes bounds the labels, and the annotations, of an export. An import's annotations list their keys,
// and have to stay within 256 KiB.
const maxExportedBytes = 32 << 10

// Cluster is a member of the set.
type Cluster struct {
	// ID is a DNS label.
	ID       string
	PodCIDRs []netip.Prefix
}

func (c Cluster) owns(address string) bool { return within(c.PodCIDRs, address) }

func within(cidrs []netip.Prefix, address string) bool {
	addr, err := netip.ParseAddr(address)
	return err == nil && slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool { return cidr.Contains(addr) })
}

// Supported returns those of the families in which the cluster has pods.
func (c Cluster) Supported(families []corev1.IPFamily) []corev1.IPFamily {
	return slices.DeleteFunc(slices.Clone(families), func(family corev1.IPFamily) bool {
		return !slices.ContainsFunc(c.PodCIDRs, func(cidr netip.Prefix) bool { return familyOf(cidr.Addr()) == family })
	})
}

func familyOf(addr netip.Addr) corev1.IPFamily {
	if addr.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

// Shape is all that exports can disagree on.
type Shape struct {
	// Spec has no IPs.
	Spec                mcsv1.ServiceImportSpec
	Labels, Annotations map[string]string
}

// Export is one cluster's valid export of a Service. Its Shape is the import that it would yield alone.
type Export struct {
	Shape
	Cluster Cluster
	Created time.Time
	// Slices are the Service's own.
	Slices []discoveryv1.EndpointSlice

	// badMetadata says why exported labels or annotations are left out.
	badMetadata []string
}

// NewExport returns a WaitError if the export is not valid. service is nil if there is none.
func NewExport(cluster Cluster, export *mcsv1.ServiceExport, service *corev1.Service, sources []discoveryv1.EndpointSlice) (Export, error) {
	switch {
	case service == nil:
		return Export{}, reconcile.Waitf(string(mcsv1.ServiceExportReasonNoService), "there is no Service %s in this namespace", export.Name)
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return Export{}, reconcile.Waitf(string(mcsv1.ServiceExportReasonInvalidServiceType), "a Service of type ExternalName cannot be exported")
	case Ours(service):
		return Export{}, reconcile.Waitf(string(mcsv1.ServiceExportReasonInvalidServiceType), "the derived Service of an import cannot be exported")
	}
	e := Export{Cluster: cluster, Created: export.CreationTimestamp.Time, Slices: sources}
	e.Spec = mcsv1.ServiceImportSpec{
		Type:                  mcsv1.ClusterSetIP,
		SessionAffinity:       service.Spec.SessionAffinity,
		SessionAffinityConfig: service.Spec.SessionAffinityConfig,
		InternalTrafficPolicy: service.Spec.InternalTrafficPolicy,
		TrafficDistribution:   service.Spec.TrafficDistribution,
		// A headless Service without a selector claims both families, whatever its cluster has.
		IPFamilies: cluster.Supported(service.Spec.IPFamilies),
	}
	if len(e.Spec.IPFamilies) == 0 {
		e.Spec.IPFamilies = service.Spec.IPFamilies
	}
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		e.Spec.Type = mcsv1.Headless
	}
	for _, port := range service.Spec.Ports {
		e.Spec.Ports = append(e.Spec.Ports, mcsv1.ServicePort{Name: port.Name, Protocol: port.Protocol, AppProtocol: port.AppProtocol, Port: port.Port})
	}
	e.Labels = e.admit("exportedLabels", export.Spec.ExportedLabels, metavalidation.ValidateLabels)
	e.Annotations = e.admit("exportedAnnotations", export.Spec.ExportedAnnotations, apivalidation.ValidateAnnotations)
	return e, nil
}

// admit returns the entries that an import can carry. The CRD checks none, and one bad entry would get the import refused everywhere.
func (e *Export) admit(name string, entries map[string]string, validate func(map[string]string, *field.Path) field.ErrorList) map[string]string {
	path, admitted, size := field.NewPath("spec", name), map[string]string{}, 0
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entry := map[string]string{key: entries[key]}
		if size += len(key) + len(entries[key]); size > maxExportedBytes {
			e.badMetadata = append(e.badMetadata, fmt.Sprintf("%s is left out: shorten it to %d bytes", path, maxExportedBytes))
			return nil
		}
		if errs := validate(entry, path); len(errs) > 0 {
			e.badMetadata = append(e.badMetadata, fmt.Sprintf("%s is left out: %s", path.Key(key), errs[0].Detail))
		} else if slices.Contains(reservedKeys, key) {
			e.badMetadata = append(e.badMetadata, fmt.Sprintf("%s is left out: the mesh sets this key itself", path.Key(key)))
		} else {
			maps.Copy(admitted, entry)
		}
	}
	return admitted
}

var reservedKeys = []string{ImportedLabel, DerivedServiceAnnotation, exportedLabelsAnnotation, exportedAnnotationsAnnotation, assignedIPsAnnotation}

// Flaws says what is left out of the export. It names no address, since those change with every pod.
func (e Export) Flaws() []string {
	for _, slice := range e.Slices {
		for _, endpoint := range slice.Endpoints {
			if slices.ContainsFunc(endpoint.Addresses, func(address string) bool { return !e.Cluster.owns(address) }) {
				return append([]string{fmt.Sprintf(
					"endpoints outside the cluster's pod CIDRs %v, such as pods in the host's network, are left out", e.Cluster.PodCIDRs,
				)}, e.badMetadata...)
			}
		}
	}
	return e.badMetadata
}
