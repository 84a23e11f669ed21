// Package caph holds all that exists only for the objects and resources that CAPH has made.
package caph

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/providerconflict"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Provider is CAPH, which serves the same kinds. While it is installed, werft-hetzner reconciles nothing.
var Provider = providerconflict.Provider{Type: "infrastructure", Name: "hetzner", DeploymentName: "caph-controller-manager", Title: "CAPH", Ours: "werft-hetzner"}

// Adopting reports whether a cluster or a machine comes from CAPH, and its adoption has not ended. The
// condition is the first thing that adoption saves, so it outlasts the signs that CAPH left. An object that has
// been back with CAPH is adopted again, although it still has its record and may have the condition. A
// cluster that has lost its status halfway is known by its record.
func Adopting(obj reconcile.Object) bool {
	if HasCAPHStatus(obj) {
		return true
	}
	if conditions.Has(obj, infrav1.AdoptedCondition) {
		return !conditions.IsTrue(obj, infrav1.AdoptedCondition)
	}
	// Our finalizers have the names of CAPH's, but never come without a record.
	unrecorded := func(recorded record.Object, finalizer string) bool {
		return record.Of(recorded).OwnerID == "" && ContainsFinalizer(obj, finalizer)
	}
	switch obj := obj.(type) {
	case *infrav1.HetznerCluster:
		return unrecorded(obj, infrav1.HetznerClusterFinalizer) || record.Of(obj).Adopting != nil
	case *infrav1.HCloudMachine:
		return unrecorded(obj, infrav1.HCloudMachineFinalizer)
	default:
		return false
	}
}

// ContainsFinalizer reports whether obj has a finalizer, under its present name or that of CAPH's older releases.
func ContainsFinalizer(obj client.Object, finalizer string) bool {
	return controllerutil.ContainsFinalizer(obj, finalizer) || controllerutil.ContainsFinalizer(obj, infrav1.OldFinalizer(finalizer))
}

// HasCAPHStatus reports whether status is still in CAPH's form, which our schema would refuse to take
// back. Its conditions never name a generation, and ours always do. A cluster's are dropped together
// with its map of failure domains.
func HasCAPHStatus(obj reconcile.Object) bool {
	if cluster, ok := obj.(*infrav1.HetznerCluster); ok && cluster.Status.FailureDomains.StoredAsMap() {
		return true
	}
	return slices.ContainsFunc(obj.GetConditions(), func(c metav1.Condition) bool { return c.ObservedGeneration == 0 })
}

// ReplaceStatus removes what HasCAPHStatus looks for, and sets the given conditions. The IDs of resources stay.
func ReplaceStatus(ctx context.Context, c client.Client, obj reconcile.Object, with ...metav1.Condition) error {
	encoded, err := json.Marshal(with)
	if err != nil {
		return fmt.Errorf("encoding conditions: %w", err)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"conditions":%s,"failureDomains":null}}`, obj.GetResourceVersion(), encoded)
	if err := c.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch)); !apierrors.IsConflict(err) {
		return client.IgnoreNotFound(err)
	}
	return nil // The newer version starts another reconcile.
}
