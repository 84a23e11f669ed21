// Package initlock lets one control plane Machine of a cluster run kubeadm init.
//
// The lock is the ConfigMap that Cluster API's own bootstrap provider uses, so
// either provider honours a lock that the other took. Every change to it is
// conditional on the version that was read.
package initlock

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// WaitingReason is the reason of the WaitError for a Machine that may not run kubeadm init now.
	WaitingReason = "WaitingForControlPlaneInitialization"

	holderKey = "lock-information"
	// retryInterval is a fallback for what no watch reports, such as a deleted lock.
	retryInterval = 30 * time.Second
)

// holder is the lock's content. Upstream writes and reads only the name.
type holder struct {
	MachineName    string    `json:"machineName"`
	MachineUID     types.UID `json:"machineUID,omitempty"`
	DataSecretName string    `json:"dataSecretName,omitempty"`
}

func holderFor(machine *clusterv1.Machine) holder {
	return holder{MachineName: machine.Name, MachineUID: machine.UID, DataSecretName: machine.Spec.Bootstrap.ConfigRef.Name}
}

// is ignores the UID, which changes when a cluster is moved or restored.
func (h holder) is(other holder) bool {
	return h.MachineName == other.MachineName && (h.DataSecretName == "" || h.DataSecretName == other.DataSecretName)
}

func denied(format string, args ...any) error {
	return reconcile.Waitf(WaitingReason, format, args...).RetryAfter(retryInterval)
}

// Locker takes and frees the lock.
type Locker struct {
	// Reader must read from the API server. A cache cannot prove that
	// something is gone.
	Reader client.Reader
	Writer client.Writer
}

// Lock returns nil if machine holds the lock and may be given init data, in the
// Secret named after its config. It returns a WaitError if it has to wait.
// The arguments may come from a stale cache.
func (l *Locker) Lock(ctx context.Context, cluster *clusterv1.Cluster, machine *clusterv1.Machine) error {
	me := holderFor(machine)
	lock, current, err := l.read(ctx, cluster)
	if err != nil {
		return err
	}
	if lock != nil && !current.is(me) {
		if err := l.checkHolderGone(ctx, cluster.Namespace, current, me); err != nil {
			return err
		}
	}
	if lock == nil || !current.is(me) {
		if err := l.checkNoPeerHasData(ctx, cluster, machine); err != nil {
			return err
		}
	}
	// A Machine that comes back under its old name writes too, so that the write of
	// another Machine, which has just seen that name missing, conflicts.
	if current != me {
		if err := l.write(ctx, cluster, lock, me); err != nil {
			return err
		}
	}
	return l.confirm(ctx, cluster, machine)
}

// Unlock frees the lock of an initialised cluster, if machine holds it or its
// holder is gone. Before initialisation it does nothing: init data may exist.
func (l *Locker) Unlock(ctx context.Context, cluster *clusterv1.Cluster, machine *clusterv1.Machine) error {
	if !initialized(cluster) {
		return nil
	}
	lock, current, err := l.read(ctx, cluster)
	if err == nil && lock != nil && !current.is(holderFor(machine)) {
		err = l.checkHolderGone(ctx, cluster.Namespace, current, holderFor(machine))
	}
	if reconcile.HasReason(err, WaitingReason) {
		return nil
	}
	if err != nil || lock == nil {
		return err
	}
	err = l.Writer.Delete(ctx, lock, client.Preconditions{UID: &lock.UID, ResourceVersion: &lock.ResourceVersion})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the init lock: %w", err)
	}
	ctrl.LoggerFrom(ctx).Info("Released the init lock", "ConfigMap", klog.KObj(lock), "holder", current.MachineName)
	return nil
}

func initialized(cluster *clusterv1.Cluster) bool {
	return conditions.IsTrue(cluster, clusterv1.ClusterControlPlaneInitializedCondition)
}

func lockName(cluster *clusterv1.Cluster) string { return cluster.Name + "-lock" }

// read returns the lock and its holder, or nil if the lock is free.
func (l *Locker) read(ctx context.Context, cluster *clusterv1.Cluster) (*corev1.ConfigMap, holder, error) {
	var current holder
	lock := &corev1.ConfigMap{}
	err := l.Reader.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: lockName(cluster)}, lock)
	if apierrors.IsNotFound(err) {
		return nil, current, nil
	}
	if err != nil {
		return nil, current, fmt.Errorf("reading the init lock: %w", err)
	}
	if json.Unmarshal([]byte(lock.Data[holderKey]), &current) != nil || current.MachineName == "" {
		return nil, current, denied("ConfigMap %s names no holder of the init lock: delete it once no machine is running kubeadm init", lock.Name)
	}
	return lock, current, nil
}

// checkHolderGone returns nil if neither the holder nor its data exists. A Machine that
// is being deleted still counts, because its server may be running.
func (l *Locker) checkHolderGone(ctx context.Context, namespace string, current, me holder) error {
	if current.MachineName != me.MachineName {
		err := l.Reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: current.MachineName}, &clusterv1.Machine{})
		if err == nil {
			return denied("Waiting for Machine %s to initialize the control plane", current.MachineName)
		}
		if !apierrors.IsNotFound(err) {
			return fmt.Errorf("looking for the holder of the init lock: %w", err)
		}
	}
	// Upstream's lock names no Secret. KubeadmControlPlane names it after the Machine.
	current.DataSecretName = cmp.Or(current.DataSecretName, current.MachineName)
	if current.DataSecretName == me.DataSecretName {
		return nil
	}
	err := l.Reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: current.DataSecretName}, &corev1.Secret{})
	if err == nil {
		return denied("Machine %s is gone, but its init data is not: delete Secret %s if it stays", current.MachineName, current.DataSecretName)
	}
	if !apierrors.IsNotFound(err) {
		return fmt.Errorf("looking for the init data of Machine %s: %w", current.MachineName, err)
	}
	return nil
}

// checkNoPeerHasData returns nil if no other control plane Machine has data. After
// a move or a restore, a running cluster has no lock and, for a moment, no status.
func (l *Locker) checkNoPeerHasData(ctx context.Context, cluster *clusterv1.Cluster, machine *clusterv1.Machine) error {
	var peers clusterv1.MachineList
	if err := l.Reader.List(ctx, &peers, client.InNamespace(cluster.Namespace),
		client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}, client.HasLabels{clusterv1.MachineControlPlaneLabel}); err != nil {
		return fmt.Errorf("listing control plane Machines: %w", err)
	}
	for _, peer := range peers.Items {
		if peer.Name != machine.Name && peer.Spec.Bootstrap.DataSecretName != nil {
			return denied("Waiting for Machine %s to initialize the control plane", peer.Name)
		}
	}
	return nil
}

func (l *Locker) write(ctx context.Context, cluster *clusterv1.Cluster, lock *corev1.ConfigMap, me holder) error {
	content, err := json.Marshal(me)
	if err != nil {
		return fmt.Errorf("encoding the init lock: %w", err)
	}
	data := map[string]string{holderKey: string(content)}
	if lock != nil {
		lock.Data = data
		err = l.Writer.Update(ctx, lock)
	} else {
		err = l.Writer.Create(ctx, &corev1.ConfigMap{Data: data, ObjectMeta: metav1.ObjectMeta{
			Namespace: cluster.Namespace,
			Name:      lockName(cluster),
			Labels:    map[string]string{clusterv1.ClusterNameLabel: cluster.Name},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterKind, Name: cluster.Name, UID: cluster.UID,
			}},
		}})
	}
	switch {
	case apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err):
		return denied("Waiting for another Machine to initialize the control plane")
	case err != nil:
		return fmt.Errorf("taking the init lock: %w", err)
	}
	ctrl.LoggerFrom(ctx).Info("Acquired the init lock", "ConfigMap", klog.KRef(cluster.Namespace, lockName(cluster)), "holder", me.MachineName)
	return nil
}

// confirm checks what the caller took from its cache. It comes after the write:
// the lock is freed only once the Cluster is initialised, so whoever finds it
// free for that reason also finds the Cluster initialised here.
func (l *Locker) confirm(ctx context.Context, cluster *clusterv1.Cluster, machine *clusterv1.Machine) error {
	liveCluster := &clusterv1.Cluster{}
	if err := l.Reader.Get(ctx, client.ObjectKeyFromObject(cluster), liveCluster); err != nil {
		return fmt.Errorf("confirming the init lock: %w", err)
	}
	if initialized(liveCluster) {
		if err := l.Unlock(ctx, liveCluster, machine); err != nil {
			return err
		}
		return denied("The control plane has just been initialized")
	}
	liveMachine := &clusterv1.Machine{}
	err := l.Reader.Get(ctx, client.ObjectKeyFromObject(machine), liveMachine)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("confirming the init lock: %w", err)
	}
	if liveMachine.UID != machine.UID || !liveMachine.DeletionTimestamp.IsZero() {
		return denied("Machine %s is being deleted", machine.Name)
	}
	return nil
}
