// Package node does for Nodes what a cloud controller manager would, from outside the cluster, so that the cluster
// needs no Hetzner credentials. The routes themselves are resource/network's.
package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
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
	Clock     clock.PassiveClock

	allocator allocator
}

// Task returns the work for each Node.
func (r *Reconciler) Task() workload.Task {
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
	if s.node, err = reconcile.GetShared(ctx, c, "", machine.NodeName, &corev1.Node{}); s.node == nil {
		return err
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
		return errors.Join(cidrErr, routeErr, save(ctx, c, s.node, want))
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
	return errors.Join(cidrErr, routeErr, save(ctx, c, s.node, want), r.recordZones(ctx, s.hetzner, zones))
}

// save writes status first, since lifting the cloud taint tells that the Node is complete. Each write fails if the
// cache is behind.
func save(ctx context.Context, c client.Client, node, want *corev1.Node) error {
	if equality.Semantic.DeepEqual(node, want) {
		return nil
	}
	log := ctrl.LoggerFrom(ctx)
	// A write's reply is the whole Node, so the second patch is made from the cached one and the latest version.
	base := node.DeepCopy()
	if !equality.Semantic.DeepEqual(node.Status, want.Status) {
		patch, err := statusPatch(node, want)
		if err != nil {
			return err
		}
		saved := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
		if err := c.Status().Patch(ctx, saved, patch); err != nil {
			return ignoreStale(fmt.Errorf("setting the Node's status: %w", err))
		}
		base.ResourceVersion = saved.ResourceVersion
	}
	if !equality.Semantic.DeepEqual(node.Status.Conditions, want.Status.Conditions) {
		now := ptr.Deref(condition(want, corev1.NodeNetworkUnavailable), corev1.NodeCondition{})
		log.Info("Changed the Node's condition NetworkUnavailable", "status", now.Status, "message", now.Message)
	}
	if !slices.Equal(node.Status.Addresses, want.Status.Addresses) && !hasTaint(node, cloudTaint) { // A new Node's are logged below.
		log.Info("Set the Node's addresses", "addresses", want.Status.Addresses)
	}
	version := base.ResourceVersion
	err := reconcile.Patch(ctx, c, base, func(n *corev1.Node) { n.Labels, n.Annotations, n.Spec = want.Labels, want.Annotations, want.Spec })
	switch {
	case base.ResourceVersion == version:
	case node.Spec.ProviderID != want.Spec.ProviderID || hasTaint(node, cloudTaint) != hasTaint(want, cloudTaint):
		log.Info("Initialized the Node", "addresses", want.Status.Addresses, "podCIDRs", want.Spec.PodCIDRs)
	case node.Spec.PodCIDR != want.Spec.PodCIDR:
		log.Info("Gave the Node its pod CIDRs", "podCIDRs", want.Spec.PodCIDRs)
	default:
		log.Info("Updated the Node's labels and taints", "labels", want.Labels, "taints", want.Spec.Taints)
	}
	return err
}

// statusPatch returns the strategic merge patch for a Node's addresses and its condition NetworkUnavailable. It leaves
// the other conditions alone, of which the cache holds only some.
func statusPatch(node, want *corev1.Node) (client.Patch, error) {
	// Merged by their key, the addresses of one type would become one.
	type address struct {
		*corev1.NodeAddress
		Patch string `json:"$patch,omitempty"`
	}
	type networkCondition struct {
		corev1.NodeCondition
		Patch string `json:"$patch,omitempty"`
	}
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Addresses  []address          `json:"addresses,omitempty"`
			Conditions []networkCondition `json:"conditions,omitempty"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion = node.ResourceVersion
	if !slices.Equal(node.Status.Addresses, want.Status.Addresses) {
		for i := range want.Status.Addresses {
			patch.Status.Addresses = append(patch.Status.Addresses, address{NodeAddress: &want.Status.Addresses[i]})
		}
		patch.Status.Addresses = append(patch.Status.Addresses, address{Patch: "replace"})
	}
	switch before, after := condition(node, corev1.NodeNetworkUnavailable), condition(want, corev1.NodeNetworkUnavailable); {
	case equality.Semantic.DeepEqual(before, after):
	case after == nil:
		patch.Status.Conditions = []networkCondition{{NodeCondition: *before, Patch: "delete"}}
	default:
		patch.Status.Conditions = []networkCondition{{NodeCondition: *after}}
	}
	body, err := json.Marshal(patch)
	return client.RawPatch(types.StrategicMergePatchType, body), err
}

// ignoreStale drops the error of a write to a Node that has changed or gone. The event for that is on its way.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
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
