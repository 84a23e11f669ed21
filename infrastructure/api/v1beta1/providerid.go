package v1beta1

import (
	"strconv"
	"strings"
)

const cloudProviderIDPrefix = "hcloud://"

// CloudProviderID returns the providerID of a cloud server.
func CloudProviderID(serverID int64) string {
	return cloudProviderIDPrefix + strconv.FormatInt(serverID, 10)
}

// ParseCloudProviderID returns the server ID in a cloud server's providerID.
func ParseCloudProviderID(providerID string) (serverID int64, ok bool) {
	number, ok := strings.CutPrefix(providerID, cloudProviderIDPrefix)
	serverID, err := strconv.ParseInt(number, 10, 64)
	if !ok || err != nil || serverID <= 0 {
		return 0, false
	}
	return serverID, true
}
