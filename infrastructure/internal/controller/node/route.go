package node

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/infrastructure/internal/nodesetup"
	"github.com/werft-capi/werft/infrastructure/internal/resource/network"
	"github.com/werft-capi/werft/internal/reconcile"
)

// routeState says whether the network leads to a Node's pods.
type routeState int

const (
	// routeUnused is for a Node whose pods are not reached by routes.
	routeUnused routeState = iota
	// routeUnknown is for a network that cannot be read.
	routeUnknown
	routePresent
	routeMissing
	// routeNoCIDR is for a Node without a pod CIDR that can be routed.
	routeNoCIDR
	// routeNoGateway is for a dedicated server, which cannot be a route's gateway, in a cluster without werft-node.
	routeNoGateway
)

const (
	// These are the reasons of Kubernetes' route controller, which a cloud controller manager may have left.
	routeCreated   = "RouteCreated"
	noRouteCreated = "NoRouteCreated"
	// messagePrefix tells our condition from that controller's.
	messagePrefix = "werft-hetzner: "
)

func (state routeState) message() string {
	switch state { //nolint:exhaustive // The others share a message, so that an outage rewrites no Node.
	case routePresent:
		return messagePrefix + "the network has a route to the Node's pods"
	case routeNoCIDR:
		return messagePrefix + "the Node has no pod CIDR that can be routed: it needs one from the Cluster's spec.clusterNetwork.pods.cidrBlocks, " +
			"and its events say why it has none. Only if your own CNI assigns addresses and routes pods, turn off the HetznerCluster's hcloudNetwork.podRoutes"
	case routeNoGateway:
		return messagePrefix + "Hetzner cannot route pods to a dedicated server: set the HetznerCluster's nodeAgent.enabled to true, or its nodeSetup.podNetwork to None and install a CNI"
	default:
		return messagePrefix + "the network has no route to the Node's pods yet: if that lasts, the HetznerCluster's conditions say why"
	}
}

// routeOf looks for a Node's route in the inventory. It returns routeUnknown alongside an error.
func (r *Reconciler) routeOf(ctx context.Context, s scope, node *corev1.Node) (routeState, error) {
	switch spec := &s.hetzner.Spec; {
	case !spec.HCloudNetwork.PodRoutes || spec.NodeSetup.PodNetwork == infrav1.PodNetworkWireGuard || annotations.IsExternallyManaged(s.hetzner):
		return routeUnused, nil
	case s.machine.ServerID == 0 && spec.NodeSetup.PodNetwork == infrav1.PodNetworkRoutes && !spec.NodeAgent.Enabled && nodesetup.Applies(s.hetzner, s.machine.Object):
		return routeNoGateway, nil
	case s.machine.ServerID == 0:
		return routeUnused, nil
	}
	project, err := r.Projects.Open(ctx, s.hetzner, hcloud.KindNetwork)
	if err != nil {
		return routeUnknown, r.recheck(err)
	}
	found := project.Networks().Get(s.hetzner.Status.Network.ID)
	if found == nil {
		return routeUnknown, nil
	}
	cidrs := network.RoutablePodCIDRs(node, s.cluster.Spec.ClusterNetwork.Pods.CIDRBlocks, found)
	if len(cidrs) == 0 {
		return routeNoCIDR, nil
	}
	for _, cidr := range cidrs {
		if !slices.ContainsFunc(found.Routes, func(route hcloud.Route) bool {
			return covers(route, cidr) && hasAddress(s.machine, route.Gateway.String())
		}) {
			return routeMissing, nil
		}
	}
	return routePresent, nil
}

// covers reports whether a route takes all of a CIDR. A default route does not count, since any other outranks it.
func covers(route hcloud.Route, cidr netip.Prefix) bool {
	return route.Destination.Bits() > 0 && networkspec.Inside(cidr, route.Destination)
}

// setNetworkUnavailable keeps pods off a Node that they could not be reached on. It comes before the cloud taint is
// lifted. A new Node is unavailable until its route is seen, and any other only once its route is seen to be missing.
func setNetworkUnavailable(node *corev1.Node, state routeState, now metav1.Time) {
	current := condition(node, corev1.NodeNetworkUnavailable)
	ours := current != nil && strings.HasPrefix(current.Message, messagePrefix)
	// Some CNIs set the condition too, and would undo any change to it.
	ofCNI := current != nil && current.Reason != routeCreated && current.Reason != noRouteCreated
	isNew := hasTaint(node, cloudTaint)
	if state != routeUnknown || (isNew && ofCNI) {
		setTaint(node, infrav1.NoPodRouteTaint, ofCNI && (state == routeMissing || state == routeUnknown))
	}
	switch {
	case ofCNI:
	case state == routeUnused && ours:
		node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeNetworkUnavailable })
		setTaint(node, corev1.TaintNodeNetworkUnavailable, false)
	case state == routeUnused:
	case state == routePresent:
		setCondition(node, corev1.ConditionFalse, routeCreated, state.message(), now)
	case state == routeMissing || isNew || (state != routeUnknown && ours && current.Status == corev1.ConditionTrue):
		setCondition(node, corev1.ConditionTrue, noRouteCreated, state.message(), now)
	}
}

// setCondition sets NetworkUnavailable along with its taint. kube-controller-manager would add the taint too, but only
// after the scheduler has seen the Node without any.
func setCondition(node *corev1.Node, status corev1.ConditionStatus, reason, message string, now metav1.Time) {
	setTaint(node, corev1.TaintNodeNetworkUnavailable, status == corev1.ConditionTrue)
	want := corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: status, Reason: reason, Message: message, LastHeartbeatTime: now, LastTransitionTime: now}
	switch current := condition(node, want.Type); {
	case current == nil:
		node.Status.Conditions = append(node.Status.Conditions, want)
	case current.Status != status:
		*current = want
	case status == corev1.ConditionTrue:
		current.Reason, current.Message = reason, message
	}
}

// networkChanges enqueues the Nodes of each cluster with pod routes whose network has changed, or can be read again.
func (r *Reconciler) networkChanges(toAllNodes handler.MapFunc) source.Source {
	return r.Projects.Changes(func(ctx context.Context, change hcloud.Change, queue reconcile.Queue) {
		if change.Kind != hcloud.KindNetwork && change.Kind != "" {
			return
		}
		// The cache fails only while the manager stops.
		clusters, _ := reconcile.List[*infrav1.HetznerCluster](ctx, r.Client, &infrav1.HetznerClusterList{}, client.UnsafeDisableDeepCopy)
		for _, hetzner := range clusters {
			if hetzner.Spec.HCloudNetwork.PodRoutes && (change.Kind == "" || change.Meta.ID == hetzner.Status.Network.ID) {
				for _, request := range toAllNodes(ctx, hetzner) {
					queue.Add(request)
				}
			}
		}
	})
}
