package v1beta1

import (
	"fmt"
	"strconv"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

const (
	caphProviderIDPrefix  = "hcloud://bm-"
	robotProviderIDPrefix = "hrobot://"

	// HostnamePrefix starts the hostname of every host that has a machine.
	HostnamePrefix = "bm-"
)

// BareMetalProviderID returns the providerID that a new machine of the cluster gets on a server.
func BareMetalProviderID(cluster *HetznerCluster, serverID int) string {
	if cluster.Annotations[HRobotProviderIDAnnotation] == "true" {
		return robotProviderIDPrefix + strconv.Itoa(serverID)
	}
	return caphProviderIDPrefix + strconv.Itoa(serverID)
}

// ServerID returns the number of the server that the machine's providerID names, or 0.
func (m *HetznerBareMetalMachine) ServerID() int {
	for _, prefix := range []string{caphProviderIDPrefix, robotProviderIDPrefix} {
		if number, found := strings.CutPrefix(m.Spec.ProviderID, prefix); found {
			serverID, _ := strconv.Atoi(number)
			return serverID
		}
	}
	return 0
}

// HostName returns the name of the HetznerBareMetalHost in the machine's annotation, or nothing.
func (m *HetznerBareMetalMachine) HostName() string {
	_, name, _ := strings.Cut(m.Annotations[HostAnnotation], "/")
	return name
}

// SystemName returns the hostname that the machine has on a server.
func (m *HetznerBareMetalMachine) SystemName(cluster *clusterv1.Cluster, serverID int) string {
	if cluster.Annotations[ConstantHostnameAnnotation] == "true" || m.Annotations[ConstantHostnameAnnotation] == "true" {
		return fmt.Sprintf("%s%s-%d", HostnamePrefix, cluster.Name, serverID)
	}
	return HostnamePrefix + m.Name
}
