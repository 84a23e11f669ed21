// Package movedetect tells a reconciler that its object is part of a clusterctl move or a restore.
//
// clusterctl move pauses only Clusters. It creates owners before what they own, and deletes them after it. So on
// both sides our objects live for a while without their Secrets and members. A reconcile would answer that loss by
// expiring keys and withdrawing grants that are in use.
package movedetect

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// arrivalGrace is ample for a small move, and for the first Cluster of a large one.
	arrivalGrace = 30 * time.Second
	// moveTimeout ends the wait for a move that was broken off, or for a Cluster that is paused for another reason.
	moveTimeout = 15 * time.Minute
)

var errMovingAway = reconcile.Waitf(meshv1.MovingReason, "clusterctl move is taking it to another management cluster; if that has failed, run it again")

// Detector remembers the namespaces from which a move is deleting. All reconcilers share one.
type Detector struct {
	cache, apiReader client.Reader
	clock            clock.PassiveClock
	started          time.Time

	mu sync.Mutex
	// lastDeletion is, by namespace, when a move last marked an object for deletion.
	lastDeletion map[string]time.Time
	// pausedSinceStart has an entry for each namespace that load has read. It is true while the namespace's Clusters
	// have all been paused since before that, as they are if a move began while no manager ran.
	pausedSinceStart map[string]bool
	// watched holds the UIDs, by name, of the objects that the watches show as neither deleted nor marked by a move.
	watched map[collection]map[string]types.UID
}

// New returns a Detector that reads Clusters from cache. Call Watch before the cache starts.
func New(cache, apiReader client.Reader, clock clock.PassiveClock) *Detector {
	return &Detector{
		cache: cache, apiReader: apiReader, clock: clock, started: clock.Now(),
		lastDeletion: map[string]time.Time{}, pausedSinceStart: map[string]bool{}, watched: map[collection]map[string]types.UID{},
	}
}

// Await returns a WaitError while obj is part of a move or a restore, on either side.
func (d *Detector) Await(ctx context.Context, obj reconcile.Object) error {
	clusters, err := reconcile.List[*clusterv1.Cluster](ctx, d.cache, &clusterv1.ClusterList{}, client.InNamespace(obj.GetNamespace()))
	if err != nil {
		return err
	}
	pausedSinceStart, err := d.load(ctx, obj.GetNamespace(), clusters)
	age := d.clock.Since(obj.GetCreationTimestamp().Time)
	// An object gets the condition Paused right after our finalizer. One without it has lost its status on the way here.
	arrived := controllerutil.ContainsFinalizer(obj, meshv1.Finalizer) && !conditions.Has(obj, clusterv1.PausedCondition)
	switch {
	case err != nil:
		return fmt.Errorf("looking for a move that is under way: %w", err)
	case markedForMove(obj) || d.LastMoveTime(obj) != nil:
		return errMovingAway
	case annotations.HasPaused(obj):
		return nil
	case pausedSinceStart && d.affects(d.started, obj):
		return reconcile.Waitf(meshv1.MovingReason,
			"all Clusters in this namespace were paused when the manager started, as in a move: waiting up to %.0f minutes, or until one is unpaused",
			moveTimeout.Minutes())
	case arrived && age < moveTimeout && (age < arrivalGrace || slices.ContainsFunc(clusters, isPaused)):
		return reconcile.Waitf(meshv1.MovingReason,
			"waiting for the rest of a move or a restore: for %.0f seconds, and up to %.0f minutes while a Cluster in this namespace is paused",
			arrivalGrace.Seconds(), moveTimeout.Minutes())
	}
	return nil
}

// LastMoveTime returns when a move last deleted from obj's namespace, or nil if no such move affects obj.
// It is saved in obj's status, where the next manager finds it.
func (d *Detector) LastMoveTime(obj client.Object) *metav1.MicroTime {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := d.lastDeletion[obj.GetNamespace()]; d.affects(last, obj) {
		return new(metav1.NewMicroTime(last.Truncate(time.Microsecond)))
	}
	return nil
}

// affects reports whether obj existed when a move deleted something, and that move may still be running.
func (d *Detector) affects(deletion time.Time, obj client.Object) bool {
	return d.clock.Since(deletion) < moveTimeout && obj.GetCreationTimestamp().Time.Before(deletion)
}

func (d *Detector) recordDeletion(namespace string, at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if at.After(d.lastDeletion[namespace]) {
		d.lastDeletion[namespace] = at
	}
}

// load reads, once for a namespace, the status.lastMoveTime that an earlier manager saved. It also updates and
// returns pausedSinceStart, given the namespace's Clusters.
func (d *Detector) load(ctx context.Context, namespace string, clusters []*clusterv1.Cluster) (bool, error) {
	d.mu.Lock()
	_, loaded := d.pausedSinceStart[namespace]
	d.mu.Unlock()
	if !loaded {
		for _, list := range []client.ObjectList{
			&meshv1.HeadscaleList{}, &meshv1.HeadscaleUserList{}, &meshv1.HeadscalePreAuthKeyList{},
			&meshv1.ClusterMeshList{}, &meshv1.ClusterMeshMemberList{}, &meshv1.ClusterMeshNetworkPolicyList{},
		} {
			objects, err := reconcile.List[meshv1.Object](ctx, d.apiReader, list, client.InNamespace(namespace))
			if err != nil {
				return false, err
			}
			for _, obj := range objects {
				if last := obj.Common().LastMoveTime; last != nil {
					d.recordDeletion(namespace, last.Time)
				}
			}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	paused, loaded := d.pausedSinceStart[namespace]
	if !loaded {
		paused = len(clusters) > 0
	}
	d.pausedSinceStart[namespace] = paused && !slices.ContainsFunc(clusters, func(c *clusterv1.Cluster) bool { return !isPaused(c) })
	return d.pausedSinceStart[namespace], nil
}

// markedForMove reports whether a move is deleting obj. The mark replaces all its other annotations, the pause included.
func markedForMove(obj client.Object) bool {
	_, marked := obj.GetAnnotations()[clusterctlv1.DeleteForMoveAnnotation]
	return marked
}

// isPaused reports whether a Cluster is paused in the way that a move does it.
func isPaused(cluster *clusterv1.Cluster) bool { return ptr.Deref(cluster.Spec.Paused, false) }
