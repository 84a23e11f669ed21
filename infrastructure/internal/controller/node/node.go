// Package node initialises Nodes as a cloud controller manager would, from outside the cluster, so that
// the cluster needs no Hetzner credentials.
package node

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/workload"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// cloudTaint is what a kubelet with --cloud-provider=external registers with.
	cloudTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	// providedIPAnnotation holds the kubelet's --node-ip.
	providedIPAnnotation = "alpha.kubernetes.io/provided-node-ip"
	// addressesAnnotation marks a Node that had the cloud taint. Any other kubelet keeps its own
	// addresses, and would undo ours for ever.
	addressesAnnotation = infrav1.Prefix + "keeps-addresses"
)

// Task initialises Nodes.
func Task() workload.Task {
	return workload.Task{
		Name:      "node",
		Kind:      &corev1.Node{},
		NodeName:  client.Object.GetName,
		Enabled:   func(cluster *infrav1.HetznerCluster) bool { return cluster.Spec.InitializeNodes },
		Reconcile: initialize,
	}
}

// Trim cuts a Node down to what the provider reads. It is for the caches of workload clusters.
func Trim(node *corev1.Node) {
	node.Labels = reconcile.KeepKeys(node.Labels, corev1.LabelInstanceTypeStable, corev1.LabelTopologyRegion, corev1.LabelTopologyZone)
	node.Annotations = reconcile.KeepKeys(node.Annotations, addressesAnnotation, providedIPAnnotation)
	node.Status = corev1.NodeStatus{Addresses: node.Status.Addresses}
}

func initialize(ctx context.Context, c client.Client, machine machineindex.Machine) error {
	node, err := reconcile.Get(ctx, c, "", machine.NodeName, &corev1.Node{})
	if node == nil {
		return err
	}
	log := ctrl.LoggerFrom(ctx).WithValues("providerID", machine.ProviderID)
	if node.Spec.ProviderID != "" && node.Spec.ProviderID != machine.ProviderID {
		log.Info("Ignored a Node that has its machine's name and another providerID", "nodeProviderID", node.Spec.ProviderID)
		return nil
	}

	// The addresses come first: lifting the taint tells that the Node is complete.
	_, setsAddresses := node.Annotations[addressesAnnotation]
	setsAddresses = setsAddresses || slices.ContainsFunc(node.Spec.Taints, isCloudTaint)
	if want := addresses(node, machine); setsAddresses && !slices.Equal(node.Status.Addresses, want) {
		before := node.DeepCopy()
		node.Status.Addresses = want
		if err := c.Status().Patch(ctx, node, client.MergeFrom(before)); err != nil {
			return client.IgnoreNotFound(fmt.Errorf("setting the Node's addresses: %w", err))
		}
		// A new Node's are logged below, and so only once, even if the cache has yet to show this write.
		if !slices.ContainsFunc(before.Spec.Taints, isCloudTaint) {
			log.Info("Set the Node's addresses", "addresses", want)
		}
	}
	version := node.ResourceVersion
	err = reconcile.Patch(ctx, c, node, func(node *corev1.Node) {
		node.Spec.ProviderID = machine.ProviderID
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isCloudTaint)
		if setsAddresses {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, addressesAnnotation, "true")
		}
		for key, value := range map[string]string{
			corev1.LabelInstanceTypeStable: machine.Topology.InstanceType,
			corev1.LabelTopologyRegion:     machine.Topology.Region,
			corev1.LabelTopologyZone:       machine.Topology.Zone,
		} {
			// Volumes are bound by these, so what a cloud controller manager or a person set stays.
			if _, set := node.Labels[key]; !set && value != "" {
				metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
			}
		}
	})
	if node.ResourceVersion != version {
		log.Info("Initialized the Node", "addresses", node.Status.Addresses)
	}
	return err
}

func isCloudTaint(taint corev1.Taint) bool { return taint.Key == cloudTaint }

// addresses returns the machine's addresses, led by those that the kubelet was told to use.
func addresses(node *corev1.Node, machine machineindex.Machine) []corev1.NodeAddress {
	provided := strings.Split(node.Annotations[providedIPAnnotation], ",")
	var first, rest []corev1.NodeAddress
	for _, a := range machine.Addresses {
		address := corev1.NodeAddress{Type: corev1.NodeAddressType(a.Type), Address: a.Address}
		if slices.Contains(provided, a.Address) {
			first = append(first, address)
		} else if address.Type != corev1.NodeHostName {
			rest = append(rest, address)
		}
	}
	return slices.Concat(first, rest, []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: node.Name}})
}
