// Package machinetemplate tells the cluster autoscaler what the Nodes of a machine template would be like, so that it
// can scale from zero. The autoscaler takes a template's capacity for what pods can have.
package machinetemplate

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/nodesetup"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	mebibyte = 1 << 20
	gigabyte = 1_000_000_000

	// These are the kubelet's defaults for maxPods and evictionHard.
	maxPods             = 110
	evictionMemory      = 100 * mebibyte
	evictionDiskPercent = 10

	// fileSystemPercent is the part of a disk or a volume that its file system offers at least.
	fileSystemPercent = 95
)

// size is a node's hardware. memory and disk are in bytes, and disk is zero if it is not known.
type size struct{ cpus, memory, disk int64 }

// least returns what both sizes have. The zero value counts as not known.
func (s size) least(other size) size {
	known := func(a, b int64) int64 {
		if a == 0 || b == 0 {
			return a + b
		}
		return min(a, b)
	}
	return size{known(s.cpus, other.cpus), known(s.memory, other.memory), known(s.disk, other.disk)}
}

// capacity returns what a Node of this size has. With the node set-up its reservations are known, and are taken off.
func (s size) capacity(setUp bool) corev1.ResourceList {
	millicores, memory := s.cpus*1000, s.memory
	if setUp {
		reserved := nodesetup.Reserved(s.cpus, s.memory)
		millicores -= reserved.Cpu().MilliValue()
		memory = max(memory-reserved.Memory().Value()-evictionMemory, 0)
	}
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(millicores, resource.DecimalSI),
		corev1.ResourceMemory: wholeMebibytes(memory),
		corev1.ResourcePods:   *resource.NewQuantity(maxPods, resource.DecimalSI),
	}
	if s.disk > 0 {
		capacity[corev1.ResourceEphemeralStorage] = wholeMebibytes(s.disk * fileSystemPercent / 100 * (100 - evictionDiskPercent) / 100)
	}
	return capacity
}

func wholeMebibytes(bytes int64) resource.Quantity {
	return *resource.NewQuantity(bytes/mebibyte*mebibyte, resource.BinarySI)
}

// update replaces a list in status only if it means something else. A quantity that was decoded differs inside from
// one that was computed, which would count as a change.
func update(list *corev1.ResourceList, to corev1.ResourceList) {
	if !equality.Semantic.DeepEqual(*list, to) {
		*list = to
	}
}

// getsSetup reports whether the machines of a template get the node set-up.
func getsSetup(hetzner *infrav1.HetznerCluster, machines infrav1.TemplateMeta) bool {
	return nodesetup.Applies(hetzner, &metav1.ObjectMeta{Annotations: machines.Annotations})
}

func hetznerClusterOf(ctx context.Context, c client.Reader, cluster *clusterv1.Cluster) (*infrav1.HetznerCluster, error) {
	hetzner, err := lookup.HetznerCluster(ctx, c, cluster)
	if hetzner == nil && err == nil {
		err = reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "Cluster %s has no HetznerCluster yet", cluster.Name)
	}
	return hetzner, err
}

// setupChanged drops the updates of a HetznerCluster that no template's status depends on.
func setupChanged() predicate.Predicate {
	return reconcile.Changed(func(c *infrav1.HetznerCluster) []string {
		return []string{lookup.ClusterName(c), strconv.FormatBool(c.Spec.NodeSetup.Enabled)}
	})
}
