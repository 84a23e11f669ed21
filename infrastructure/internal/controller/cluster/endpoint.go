package cluster

import (
	"cmp"
	"context"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

func (v *visit) endpointOptional() (bool, error) {
	return annotation.Bool(v.hetzner, infrav1.AllowEmptyEndpointAnnotation)
}

// ensureEndpoint fills in what the user left out of the endpoint, also after a re-apply has emptied it.
func (v *visit) ensureEndpoint(ctx context.Context, lb *hcloud.LoadBalancer) error {
	spec := &v.hetzner.Spec
	// A create can still fail after it has shown an address. Hetzner takes a service only once it has succeeded.
	if lb != nil && len(lb.Services) > 0 && !spec.ControlPlaneEndpoint.Complete() {
		address := lb.Private.In(v.hetzner.Status.Network.ID)
		if lb.Public && !spec.ControlPlaneLoadBalancer.PrivateOnly {
			address = cmp.Or(lb.IPv4, lb.IPv6)
		}
		if address.IsValid() {
			given := cmp.Or(spec.ControlPlaneEndpoint, &infrav1.Endpoint{})
			endpoint := &infrav1.Endpoint{Host: cmp.Or(given.Host, address.String()), Port: spec.APIPort()}
			if err := reconcile.Patch(ctx, v.Client, v.hetzner, func(c *infrav1.HetznerCluster) { c.Spec.ControlPlaneEndpoint = endpoint }); err != nil {
				return err
			}
		}
	}
	switch optional, err := v.endpointOptional(); {
	case spec.ControlPlaneEndpoint.Complete():
		return nil
	case err != nil:
		return err
	case spec.ControlPlaneLoadBalancer.Enabled:
		return reconcile.Waitf(infrav1.WaitingForEndpointReason, "waiting for the load balancer's address")
	case optional && v.cluster.Spec.ControlPlaneEndpoint.IsValid():
		return nil
	default:
		return reconcile.Waitf(infrav1.WaitingForEndpointReason, "there is no load balancer: set host and port in spec.controlPlaneEndpoint")
	}
}

// serving reports whether a first control plane machine would be reachable, as far as that is our part.
func (v *visit) serving(lb *hcloud.LoadBalancer) bool {
	spec := v.hetzner.Spec
	if !spec.ControlPlaneLoadBalancer.Enabled {
		optional, _ := v.endpointOptional() // ensureEndpoint reports a value that cannot be read.
		return spec.ControlPlaneEndpoint.Complete() || optional
	}
	if lb == nil || !spec.ControlPlaneEndpoint.Complete() {
		return false
	}
	service := serviceOn(lb, int(spec.APIPort()))
	return service != nil && sameRoute(*service, hcloud.Service{Protocol: infrav1.ProtocolTCP, DestinationPort: int(spec.ControlPlaneLoadBalancer.Port)})
}
