package mcs

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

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
