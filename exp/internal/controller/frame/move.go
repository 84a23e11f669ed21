package frame

import (
	"context"
	"slices"
	"time"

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

// clusterctl move pauses only Clusters. It creates owners before what they own, and deletes them after it. So on
// both sides our objects live for a while without their Secrets and members, and would answer that loss by
// expiring keys and withdrawing grants that are in use.

const (
	// arrivalGrace is ample for a small move, and for the first Cluster of a large one.
	arrivalGrace = 30 * time.Second
	// longestMove ends the wait for a move that was broken off, or for a Cluster that is paused for another reason.
	longestMove = 15 * time.Minute
)

// movedAway reports whether a move is deleting obj. The mark replaces all its other annotations, the pause included.
func movedAway(obj client.Object) bool {
	_, marked := obj.GetAnnotations()[clusterctlv1.DeleteForMoveAnnotation]
	return marked
}

func departing() error {
	return reconcile.Waitf(meshv1.MovingReason, "clusterctl move is taking it to another management cluster; if that has failed, run it again")
}

// awaitMove returns a hold while obj is part of a move or a restore.
func (e Env) awaitMove(ctx context.Context, obj Object) error {
	clusters, err := List[*clusterv1.Cluster](ctx, e.Cache, &clusterv1.ClusterList{}, obj.GetNamespace())
	if err == nil {
		err = e.Departures.restore(ctx, e.Client, obj.GetNamespace(), clusters)
	}
	switch {
	case err != nil:
		return err
	case movedAway(obj) || e.Departures.include(obj):
		return departing()
	case e.Departures.mayInclude(obj) && !annotations.HasPaused(obj):
		return reconcile.Waitf(meshv1.MovingReason,
			"all Clusters in this namespace were paused when the manager started, as in a move: waiting up to %.0f minutes, or until one is unpaused",
			longestMove.Minutes())
	}
	// Our finalizer without our first condition means that obj has lost its status on the way here.
	arrived := controllerutil.ContainsFinalizer(obj, meshv1.Finalizer) && !conditions.Has(obj, clusterv1.PausedCondition)
	age := e.Clock.Since(obj.GetCreationTimestamp().Time)
	if !arrived || age >= longestMove || annotations.HasPaused(obj) {
		return nil
	}
	if age < arrivalGrace || slices.ContainsFunc(clusters, isPaused) {
		return reconcile.Waitf(meshv1.MovingReason,
			"waiting for the rest of a move or a restore: for %.0f seconds, and up to %.0f minutes while a Cluster in this namespace is paused",
			arrivalGrace.Seconds(), longestMove.Minutes())
	}
	return nil
}

// isPaused reports whether a Cluster is paused in the way that a move does it.
func isPaused(cluster *clusterv1.Cluster) bool { return ptr.Deref(cluster.Spec.Paused, false) }
