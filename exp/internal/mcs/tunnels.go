package mcs

import (
	"net/netip"

	discoveryv1 "k8s.io/api/discovery/v1"
)

// Tunnels say which of a cluster's pods another cluster can reach.
type Tunnels struct {
	// Up holds the pod CIDRs of the nodes whose tunnel carries traffic, and Closing of those whose tunnel is about to stop.
	Up, Closing []netip.Prefix
}

// Restrict lowers the conditions of the endpoints in a result of Slices to those of their nodes' tunnels.
// An endpoint behind a closing tunnel counts as terminating, so kube-proxy uses it only if no other is ready.
func (t Tunnels) Restrict(imported *discoveryv1.EndpointSlice) {
	for i := range imported.Endpoints {
		// Addresses after the first have no meaning.
		address, conditions := imported.Endpoints[i].Addresses[0], &imported.Endpoints[i].Conditions
		switch {
		case within(t.Up, address):
		case within(t.Closing, address):
			if conditions.Serving == nil {
				conditions.Serving = conditions.Ready
			}
			conditions.Ready, conditions.Terminating = new(false), new(true)
		default:
			conditions.Ready, conditions.Serving = new(false), new(false)
		}
	}
}
