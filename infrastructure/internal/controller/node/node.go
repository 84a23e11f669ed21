// Package node does for Nodes what a cloud controller manager would, from outside the cluster, so that the cluster
// needs no Hetzner credentials. The routes themselves are resource/network's.
package node

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/agentconfig"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/podcidr"
	"github.com/werft-capi/werft/infrastructure/internal/workload"
	"github.com/werft-capi/werft/internal/reconcile"
)

// cloudTaint is what a kubelet with --cloud-provider=external registers with.
const cloudTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// Reconciler keeps Nodes in step with their machines, servers and routes.
type Reconciler struct {
	// Client and APIReader are the management cluster's.
	Client    client.Client
	APIReader client.Reader
	Projects  access.Projects
	Events    *workload.Recorder
	Clock     clock.PassiveClock

	allocator allocator
	written   *reconcile.Writes
}

// Task returns the work for each Node.
func (r *Reconciler) Task() workload.Task {
	r.written = reconcile.NewWrites()
	return workload.Task{
		Name:     "node",
		Kind:     &corev1.Node{},
		NodeName: client.Object.GetName,
		// It goes by the network and not by podRoutes, so that Nodes take pods again once that is turned off.
		Enabled: func(c *infrav1.HetznerCluster) bool {
			return c.Spec.InitializeNodes || c.Spec.HCloudNetwork.Enabled || podcidr.Used(c)
		},
		Reconcile:      r.reconcile,
		WithoutMachine: r.deleteLeftover,
		Source:         r.networkChanges,
	}
}

// Trim cuts a Node down to what the provider reads. It is for the caches of workload clusters.
// All labels stay, since a Service can select its targets by any.
func Trim(node *corev1.Node) {
	node.Annotations = reconcile.KeepKeys(node.Annotations, addressesAnnotation, providedIPAnnotation, agentconfig.PublicKeyAnnotation)
	status := corev1.NodeStatus{Addresses: node.Status.Addresses, VolumesInUse: node.Status.VolumesInUse}
	if ready := condition(node, corev1.NodeReady); ready != nil {
		status.Conditions = append(status.Conditions, corev1.NodeCondition{Type: ready.Type, Status: ready.Status})
	}
	if unavailable := condition(node, corev1.NodeNetworkUnavailable); unavailable != nil {
		status.Conditions = append(status.Conditions, *unavailable)
	}
	node.Status = status
}

// scope is what one reconcile knows about a Node. The objects are the caches' own, and must not be changed.
type scope struct {
	node    *corev1.Node
	machine machineindex.Machine
	cluster *clusterv1.Cluster
	hetzner *infrav1.HetznerCluster
}

func (r *Reconciler) reconcile(ctx context.Context, c client.Client, machine machineindex.Machine) (err error) {
	s := scope{machine: machine}
	if s.node, err = reconcile.GetShared(ctx, c, "", machine.NodeName, &corev1.Node{}); s.node == nil || r.written.CacheIsBehind(s.node) {
		return err // The event that the cache lacks starts another reconcile.
	}
	if s.cluster, err = lookup.Cluster(ctx, r.Client, machine.Object); err != nil {
		return err
	}
	if s.hetzner, err = lookup.HetznerCluster(ctx, r.Client, s.cluster); s.hetzner == nil {
		return err
	}
	ctx = ctrl.LoggerInto(ctx, ctrl.LoggerFrom(ctx, "providerID", machine.ProviderID))
	switch initializes := s.hetzner.Spec.InitializeNodes; {
	case s.node.Spec.ProviderID != "" && s.node.Spec.ProviderID != machine.ProviderID:
		if initializes {
			ctrl.LoggerFrom(ctx).Info("Ignored a Node that has its machine's name and another providerID", "nodeProviderID", s.node.Spec.ProviderID)
		}
		return nil
	case machine.Gone && initializes:
		return r.deleteIfServerGone(ctx, c, s.hetzner, s.node, machine.ServerID)
	case machine.Gone:
		return nil
	}
	return r.update(ctx, c, s)
}

func (r *Reconciler) update(ctx context.Context, c client.Client, s scope) error {
	want := s.node.DeepCopy()
	cidrs, cidrErr := r.choosePodCIDRs(ctx, c, s)
	setPodCIDRs(want, cidrs)
	route, routeErr := r.routeOf(ctx, s, want)
	setNetworkUnavailable(want, route, metav1.NewTime(r.Clock.Now()))
	if !s.hetzner.Spec.InitializeNodes {
		return errors.Join(cidrErr, routeErr, r.save(ctx, c, s.node, want))
	}
	zones, err := clusterZones(ctx, c, s)
	if err != nil {
		return err
	}
	zone, err := newZone(ctx, c, s, zones)
	if err != nil {
		return err
	}
	setAddresses(want, s.machine)
	setLabels(want, s.machine, zone)
	setShutdownTaint(want, s.machine)
	want.Spec.ProviderID = s.machine.ProviderID
	setTaint(want, cloudTaint, false)
	return errors.Join(cidrErr, routeErr, r.save(ctx, c, s.node, want), r.recordZones(ctx, s.hetzner, zones))
}

// condition returns a pointer into the Node's conditions, or nil.
func condition(node *corev1.Node, conditionType corev1.NodeConditionType) *corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == conditionType }); i >= 0 {
		return &node.Status.Conditions[i]
	}
	return nil
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// setTaint adds a taint with the effect NoSchedule, or removes it.
func setTaint(node *corev1.Node, key string, present bool) {
	if !present {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
	} else if !hasTaint(node, key) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}
