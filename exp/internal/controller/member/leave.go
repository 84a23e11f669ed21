package member

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/agentmanifest"
	"github.com/werft-capi/werft/exp/internal/apply"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
	"github.com/werft-capi/werft/exp/internal/membership"
	"github.com/werft-capi/werft/exp/internal/policy"
	"github.com/werft-capi/werft/internal/reconcile"
)

// leave ends a member's access, which needs only Headscale, and then cleans its cluster. cluster may be nil.
func (r *Reconciler) leave(ctx context.Context, m *meshv1.ClusterMeshMember, cluster *clusterv1.Cluster) error {
	err := r.revoke(ctx, m)
	frame.Report(m, meshv1.AccessRevokedCondition, err)
	if err != nil {
		return err
	}
	// A cluster that is being deleted takes its agents with it, and one that never came up has none.
	if cluster == nil || !cluster.DeletionTimestamp.IsZero() {
		return nil
	}
	err = r.uninstall(ctx, m)
	if err == nil || !ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false) {
		return nil
	}
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered || reconcile.HasReason(err, meshv1.LeavingReason) || reconcile.HasReason(err, meshv1.MovingReason) {
		return err
	}
	ctrl.LoggerFrom(ctx).V(2).Info("Cannot clean the cluster", "cause", err.Error())
	return reconcile.Waitf(meshv1.ClusterUnreachableReason,
		"its access is revoked; its agents are removed once the API server of Cluster %s answers. To give up on that, remove the finalizer of ClusterMeshMember %[1]s. "+
			"If the cluster returns, delete its ValidatingAdmissionPolicyBinding %[2]s and its namespace %[3]s", m.Name, agentmanifest.TaintPolicyName, agentconfig.Namespace)
}

// revoke expires the key before it removes the nodes, or their agents would register again.
func (r *Reconciler) revoke(ctx context.Context, m *meshv1.ClusterMeshMember) error {
	if err := r.deleteKey(ctx, m); err != nil {
		return err
	}
	conn, err := r.Connector.ConnectToClean(ctx, m.Namespace, m.HeadscaleName())
	if conn == nil || err != nil {
		return err
	}
	owner, err := policy.OwnerOf(conn.Headscale)
	if err != nil {
		return err
	}
	all, err := conn.Nodes(ctx)
	if err != nil {
		return err
	}
	if err := r.removeNodes(ctx, conn, m, membership.Registered(owner.Tag(m.Name), all)); err != nil {
		return err
	}
	m.Status.NodesOnline, m.Status.RoutesApproved = 0, 0
	return nil
}

func (r *Reconciler) uninstall(ctx context.Context, m *meshv1.ClusterMeshMember) error {
	remote, err := r.Clusters.GetUncachedClient(ctx, client.ObjectKeyFromObject(m))
	if err != nil {
		return err
	}
	objects, err := agentmanifest.Objects(agentconfig.Config{}, "", 0)
	if err != nil {
		return err
	}
	if err := removeAll(ctx, remote, objects); err != nil {
		return err
	}
	// One feature that has to wait holds up no other.
	var errs []error
	for _, feature := range r.Features {
		errs = append(errs, feature.Leave(ctx, m, remote))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// The guards go last, when no import leads to another member any more.
	if err := r.releaseGuards(ctx, remote, m); err != nil {
		return err
	}
	if err := prunePullSecrets(ctx, remote, nil); err != nil {
		return err
	}
	return removeAll(ctx, remote, append([]client.Object{agentmanifest.NamespaceObject()}, agentmanifest.GuardObjects(agentconfig.GuardConfig{}, "")...))
}

// removeAll takes objects in the order of their creation.
func removeAll(ctx context.Context, remote client.Client, objects []client.Object) error {
	for _, obj := range slices.Backward(objects) {
		if err := apply.Remove(ctx, remote, obj); err != nil {
			return err
		}
	}
	return nil
}
