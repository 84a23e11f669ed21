package cluster

import (
	"cmp"
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/resource/loadbalancer"
	"github.com/werft-capi/werft/internal/reconcile"
)

// ensureEndpoint fills in what the user left out of the endpoint, also after a re-apply has emptied it. lb may be nil.
func ensureEndpoint(ctx context.Context, c client.Client, hetzner *infrav1.HetznerCluster, cluster *clusterv1.Cluster, lb *hcloud.LoadBalancer) error {
	spec := &hetzner.Spec
	// A create can still fail after it has shown an address. Hetzner takes a service only once it has succeeded.
	if lb != nil && len(lb.Services) > 0 && !spec.ControlPlaneEndpoint.Complete() {
		address := lb.Private.In(hetzner.Status.Network.ID)
		if lb.Public && !spec.ControlPlaneLoadBalancer.PrivateOnly {
			address = cmp.Or(lb.IPv4, lb.IPv6)
		}
		if address.IsValid() {
			given := cmp.Or(spec.ControlPlaneEndpoint, &infrav1.Endpoint{})
			endpoint := &infrav1.Endpoint{Host: cmp.Or(given.Host, address.String()), Port: spec.APIPort()}
			if err := reconcile.Patch(ctx, c, hetzner, func(h *infrav1.HetznerCluster) { h.Spec.ControlPlaneEndpoint = endpoint }); err != nil {
				return err
			}
			ctrl.LoggerFrom(ctx).Info("Set the control plane endpoint", "host", endpoint.Host, "port", endpoint.Port, "loadBalancerID", lb.ID)
		}
	}
	switch optional, err := annotation.Bool(hetzner, infrav1.AllowEmptyEndpointAnnotation); {
	case spec.ControlPlaneEndpoint.Complete():
		return nil
	case err != nil:
		return err
	case spec.ControlPlaneLoadBalancer.Enabled:
		return reconcile.Waitf(infrav1.WaitingForEndpointReason, "waiting for the load balancer's address")
	case optional && cluster.Spec.ControlPlaneEndpoint.IsValid():
		return nil
	default:
		return reconcile.Waitf(infrav1.WaitingForEndpointReason, "there is no load balancer: set host and port in spec.controlPlaneEndpoint")
	}
}

// endpointServed reports whether a first control plane machine would be reachable, as far as that is our part.
func endpointServed(hetzner *infrav1.HetznerCluster, lb *hcloud.LoadBalancer) bool {
	spec := &hetzner.Spec
	if !spec.ControlPlaneLoadBalancer.Enabled {
		optional, _ := annotation.Bool(hetzner, infrav1.AllowEmptyEndpointAnnotation) // ensureEndpoint reports a value that cannot be read.
		return spec.ControlPlaneEndpoint.Complete() || optional
	}
	return lb != nil && spec.ControlPlaneEndpoint.Complete() && loadbalancer.ServesAPI(lb, spec)
}
