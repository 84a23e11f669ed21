package replacement

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/resource/server"
	"github.com/werft-capi/werft/internal/reconcile"
)

var replacedEvent = reconcile.Event{Reason: "Replacing", Action: "Replace"}

// replace deletes a Machine so that its owner makes another, provided that nothing can be lost with it.
func (r *Reconciler) replace(ctx context.Context, s *scope, m member, why string) error {
	disposable := r.neverProvisioned
	if m.failure != nil {
		disposable = r.neverJoined
	}
	if ok, err := disposable(ctx, s, m); !ok {
		return err
	}
	set, err := r.readOldMachineSet(ctx, m.Machine)
	if err != nil || (set != nil && set.paused) {
		return err
	}
	if err := r.CheckLatest(ctx, m.infra); err != nil {
		return err
	}
	if err := r.Client.Delete(ctx, m.Machine, client.Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion}); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("deleting Machine %s: %w", m.Name, err))
	}
	ctrl.LoggerFrom(ctx).Info("Deleted the Machine to have it replaced", "reason", why)
	replacedEvent.Emit(r.Recorder, m.Machine, "The Machine never had a Node, and is replaced since %s", why)
	if set == nil {
		return nil
	}
	return r.scaleDown(ctx, set)
}

// neverProvisioned asks the inventory, since a machine from a backup may have a server that it does not know of.
func (r *Reconciler) neverProvisioned(ctx context.Context, s *scope, m member) (bool, error) {
	machine, isCloud := m.infra.(*infrav1.HCloudMachine)
	if !isCloud {
		return true, nil
	}
	cloud := &server.Scope{HCloudMachine: machine, Machine: m.Machine, Hetzner: s.hetzner, Record: record.NewStore(r.Client, machine, infrav1.HCloudMachineFinalizer)}
	if err := server.Open(ctx, cloud, r.Projects); err != nil {
		return false, err
	}
	// The replacement of a restored control plane could start a second cluster behind the same endpoint.
	return server.FindByLabels(cloud) == nil && (!cloud.Restored() || !cloud.ControlPlane()), nil
}

// neverJoined asks the workload cluster for the Node, since a Machine can lack its nodeRef for long.
func (r *Reconciler) neverJoined(ctx context.Context, s *scope, m member) (bool, error) {
	var node *corev1.Node
	workload, err := r.Workloads.GetUncachedClient(ctx, client.ObjectKeyFromObject(s.cluster))
	if err == nil {
		node, err = reconcile.Get(ctx, workload, "", m.failure.nodeName, &corev1.Node{})
	}
	switch {
	case node != nil:
		return false, nil
	case err == nil:
		return !mayHoldEtcd(m, s.machines), nil
	default: // An API server that does not answer is what a failed first control plane looks like.
		return failedToInitialize(m, s.cluster), nil
	}
}

// failedToInitialize reports whether m is a control plane of a cluster that never came up. Status does not tell after
// a move or a restore, which a Machine that is younger than its failure has been through.
func failedToInitialize(m member, cluster *clusterv1.Cluster) bool {
	initialized := conditions.IsTrue(cluster, clusterv1.ClusterControlPlaneInitializedCondition) || ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false)
	return util.IsControlPlaneMachine(m.Machine) && !initialized && !m.failure.time.Before(m.CreationTimestamp.Time)
}

// mayHoldEtcd reports whether the etcd of a cluster that answers could need m, which has no Node. kubeadm adds the
// etcd member before the Node registers, and a cluster of two members has no quorum without either.
func mayHoldEtcd(m member, machines []member) bool {
	if !util.IsControlPlaneMachine(m.Machine) {
		return false
	}
	var others, ready int
	for _, other := range machines {
		if other.Name != m.Name && util.IsControlPlaneMachine(other.Machine) {
			others++
			if other.DeletionTimestamp.IsZero() && conditions.IsTrue(other.Machine, clusterv1.MachineNodeReadyCondition) {
				ready++
			}
		}
	}
	return others == 0 || (m.failure.etcdMayRun && (ready < 2 || ready < others))
}
