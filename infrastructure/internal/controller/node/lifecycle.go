package node

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/reconcile"
)

const shutdownTaint = "node.cloudprovider.kubernetes.io/shutdown"

func isReady(node *corev1.Node) bool {
	ready := condition(node, corev1.NodeReady)
	return ready != nil && ready.Status == corev1.ConditionTrue
}

// setShutdownTaint taints a Node that is not Ready and whose server is off, until it is Ready again.
func setShutdownTaint(node *corev1.Node, machine machineindex.Machine) {
	if ready := isReady(node); ready || machine.Off {
		setTaint(node, shutdownTaint, !ready)
	}
}

// deleteLeftover deletes a Node that has outlived both its machine and its server. Cluster API tries to delete a
// Machine's Node for only ten seconds, and not at all if it has never seen the Node.
func (r *Reconciler) deleteLeftover(ctx context.Context, c client.Client, hetzner *infrav1.HetznerCluster, name string) error {
	node, err := reconcile.GetShared(ctx, c, "", name, &corev1.Node{})
	if node == nil || !hetzner.Spec.InitializeNodes {
		return err
	}
	// The annotation shows that the server was a machine's, and so in this project. Without a token's digest on record,
	// a token of another project would go unnoticed.
	serverID, cloud := infrav1.ParseCloudProviderID(node.Spec.ProviderID)
	if !cloud || !metav1.HasAnnotation(node.ObjectMeta, addressesAnnotation) || record.Of(hetzner).TokenDigest == "" {
		return nil
	}
	return r.deleteIfServerGone(ctx, c, hetzner, node, serverID)
}

// deleteIfServerGone deletes a Node that is not Ready, if Hetzner confirms that its server is gone. Its pods can then
// start elsewhere.
func (r *Reconciler) deleteIfServerGone(ctx context.Context, c client.Client, hetzner *infrav1.HetznerCluster, node *corev1.Node, serverID int64) error {
	if isReady(node) || !node.DeletionTimestamp.IsZero() {
		return nil
	}
	var server *hcloud.Server
	project, err := r.Projects.Open(ctx, hetzner, hcloud.KindServer)
	if err == nil {
		server, err = project.Servers().ConfirmNamed(ctx, serverID, node.Name)
	}
	if err != nil || server != nil {
		return r.recheck(err)
	}
	if err := c.Delete(ctx, node.DeepCopy(), client.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion}); err != nil {
		return ignoreStale(fmt.Errorf("deleting the Node: %w", err))
	}
	ctrl.LoggerFrom(ctx).Info("Deleted the Node, since its server is gone", "serverID", serverID)
	return nil
}

// recheck returns err, which may be nil, along with a wait that has the Node reconciled again. That costs no request,
// and spares watching the server and all that the credentials depend on.
func (r *Reconciler) recheck(err error) error {
	return errors.Join(err, reconcile.Waitf(infrav1.WaitingForHetznerReason, "checking the project again").RetryAfter(r.Projects.Pool.Timing().RecheckInterval))
}
