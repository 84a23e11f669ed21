package mcs

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Render returns current with the given shape, or a new ServiceImport if that is nil. It keeps the labels and
// annotations that others have added. derived is nil if the import has no Service.
func Render(key types.NamespacedName, shape Shape, derived *corev1.Service, current *mcsv1.ServiceImport) *mcsv1.ServiceImport {
	imp := current.DeepCopy()
	if imp == nil {
		imp = &mcsv1.ServiceImport{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	}
	metav1.SetMetaDataLabel(&imp.ObjectMeta, ImportedLabel, "true")
	metav1.SetMetaDataAnnotation(&imp.ObjectMeta, DerivedServiceAnnotation, DerivedName(key))
	replaceExported(imp, exportedLabelsAnnotation, imp.Labels, shape.Labels)
	replaceExported(imp, exportedAnnotationsAnnotation, imp.Annotations, shape.Annotations)

	imp.Spec = *shape.Spec.DeepCopy()
	if imp.Spec.IPs = addressesOf(derived); len(imp.Spec.IPs) > 0 {
		imp.Spec.IPFamilies = slices.Clone(derived.Spec.IPFamilies)
	}
	if derived == nil {
		delete(imp.Annotations, DerivedServiceAnnotation)
	}
	return imp
}

// replaceExported puts exported in the place of those entries whose keys the annotation record lists.
func replaceExported(imp *mcsv1.ServiceImport, record string, entries, exported map[string]string) {
	for key := range exportedPart(imp, record, entries) {
		delete(entries, key)
	}
	maps.Copy(entries, exported)
	if delete(imp.Annotations, record); len(exported) > 0 {
		imp.Annotations[record] = strings.Join(slices.Sorted(maps.Keys(exported)), ",")
	}
}

func exportedPart(imp *mcsv1.ServiceImport, record string, entries map[string]string) map[string]string {
	part := map[string]string{}
	for key := range strings.SplitSeq(imp.Annotations[record], ",") {
		if value, ok := entries[key]; ok && !slices.Contains(reservedKeys, key) {
			part[key] = value
		}
	}
	return part
}

// shapeOf undoes Render.
func shapeOf(imp *mcsv1.ServiceImport) Shape {
	shape := Shape{
		Spec:        imp.Spec,
		Labels:      exportedPart(imp, exportedLabelsAnnotation, imp.Labels),
		Annotations: exportedPart(imp, exportedAnnotationsAnnotation, imp.Annotations),
	}
	shape.Spec.IPs = nil
	return shape
}

// Attach returns someone else's import with the name of its derived Service and, unless its author gave it
// addresses, with that Service's.
func Attach(foreign *mcsv1.ServiceImport, derived *corev1.Service) *mcsv1.ServiceImport {
	imp := foreign.DeepCopy()
	metav1.SetMetaDataAnnotation(&imp.ObjectMeta, DerivedServiceAnnotation, derived.Name)
	if delete(imp.Annotations, assignedIPsAnnotation); !hasOwnIPs(foreign) {
		imp.Spec.IPs = addressesOf(derived)
		imp.Annotations[assignedIPsAnnotation] = strings.Join(imp.Spec.IPs, ",")
	}
	return imp
}

func hasOwnIPs(foreign *mcsv1.ServiceImport) bool {
	return len(foreign.Spec.IPs) > 0 && strings.Join(foreign.Spec.IPs, ",") != foreign.Annotations[assignedIPsAnnotation]
}

// Detach undoes Attach.
func Detach(foreign *mcsv1.ServiceImport) *mcsv1.ServiceImport {
	imp := foreign.DeepCopy()
	if !hasOwnIPs(foreign) {
		imp.Spec.IPs = nil
	}
	delete(imp.Annotations, assignedIPsAnnotation)
	delete(imp.Annotations, DerivedServiceAnnotation)
	return imp
}

// Derive returns the Service without a selector through which kube-proxy serves an import: current, brought up to
// date, or a new one if that is nil. It spells out the API server's defaults, so a settled Service comes back equal.
func Derive(key types.NamespacedName, spec mcsv1.ServiceImportSpec, current *corev1.Service) *corev1.Service {
	service := current.DeepCopy()
	if service == nil {
		service = &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: DerivedName(key)}}
		if len(spec.IPFamilies) > 0 {
			service.Spec.IPFamilies = []corev1.IPFamily{spec.IPFamilies[0]}
		}
	}
	metav1.SetMetaDataLabel(&service.ObjectMeta, ImportedLabel, "true")
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, ImportAnnotation, key.Name)

	spec = *spec.DeepCopy()
	s := &service.Spec
	s.Type, s.Selector, s.Ports = corev1.ServiceTypeClusterIP, nil, nil
	for _, port := range spec.Ports {
		s.Ports = append(s.Ports, corev1.ServicePort{
			Name: port.Name, Protocol: cmp.Or(port.Protocol, corev1.ProtocolTCP), AppProtocol: port.AppProtocol,
			Port: port.Port, TargetPort: intstr.FromInt32(port.Port),
		})
	}
	s.InternalTrafficPolicy = cmp.Or(spec.InternalTrafficPolicy, new(corev1.ServiceInternalTrafficPolicyCluster))
	s.SessionAffinity, s.SessionAffinityConfig, s.TrafficDistribution = corev1.ServiceAffinityNone, nil, nil
	if spec.Type == mcsv1.Headless {
		s.ClusterIP = corev1.ClusterIPNone
	} else {
		s.TrafficDistribution = distributionOf(spec.TrafficDistribution)
		if spec.SessionAffinity == corev1.ServiceAffinityClientIP {
			s.SessionAffinity, s.SessionAffinityConfig = spec.SessionAffinity, affinityOf(spec.SessionAffinityConfig)
		}
	}

	// Prefer, since a cluster with pods in both families may have Services in only one.
	s.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	if len(spec.IPFamilies) < 2 {
		s.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
		s.IPFamilies, s.ClusterIPs = s.IPFamilies[:min(1, len(s.IPFamilies))], s.ClusterIPs[:min(1, len(s.ClusterIPs))]
	}
	return service
}

// distributionOf gives the one value that Kubernetes 1.33 accepts too. kube-proxy goes by the slices' hints alone.
func distributionOf(distribution *string) *string {
	if distribution != nil && (*distribution == corev1.ServiceTrafficDistributionPreferSameZone || *distribution == corev1.ServiceTrafficDistributionPreferSameNode) {
		return new(preferClose)
	}
	return distribution
}

func affinityOf(config *corev1.SessionAffinityConfig) *corev1.SessionAffinityConfig {
	if config == nil || config.ClientIP == nil || config.ClientIP.TimeoutSeconds == nil {
		return &corev1.SessionAffinityConfig{ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: new(corev1.DefaultClientIPServiceAffinitySeconds)}}
	}
	return config
}

// Fits reports whether a derived Service can be updated to serve spec. Its headlessness and first family are immutable.
func Fits(service *corev1.Service, spec mcsv1.ServiceImportSpec) bool {
	s := service.Spec
	return len(s.IPFamilies) > 0 && (s.ClusterIP == corev1.ClusterIPNone) == (spec.Type == mcsv1.Headless) &&
		(len(spec.IPFamilies) == 0 || slices.Contains(spec.IPFamilies, s.IPFamilies[0]))
}

// AskFor makes a new derived Service request the addresses that its import already has. It reports whether it could.
func AskFor(service *corev1.Service, ips []string) bool {
	if len(ips) == 0 || service.Spec.ClusterIP != "" {
		return false
	}
	first, err := netip.ParseAddr(ips[0])
	if err != nil || len(service.Spec.IPFamilies) > 0 && service.Spec.IPFamilies[0] != familyOf(first) {
		return false
	}
	service.Spec.ClusterIP, service.Spec.ClusterIPs = ips[0], slices.Clone(ips)
	return true
}

// addressesOf returns none for a Service that is headless or nil.
func addressesOf(service *corev1.Service) []string {
	if service == nil || service.Spec.ClusterIP == corev1.ClusterIPNone {
		return nil
	}
	return slices.Clone(service.Spec.ClusterIPs)
}
