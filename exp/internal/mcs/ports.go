package mcs

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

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
