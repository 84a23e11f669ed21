package v1beta1

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	caphProviderIDPrefix  = "hcloud://bm-"
	robotProviderIDPrefix = "hrobot://"

	// HostnamePrefix starts the hostname of every host that has a machine.
	HostnamePrefix = "bm-"
)

// BareMetalProviderID returns the providerID of a server, in the form that HRobotProviderIDAnnotation chooses.
func BareMetalProviderID(serverID int, hrobot bool) string {
	if hrobot {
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

// ConstantHostname returns the name that ConstantHostnameAnnotation gives all machines of a cluster on a server.
// Hostname makes it fit.
func ConstantHostname(cluster string, serverID int) string {
	return fmt.Sprintf("%s%s-%d", HostnamePrefix, cluster, serverID)
}
