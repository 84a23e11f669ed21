package pass

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/paused"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// Adopting reports whether a cluster or a machine comes from CAPH, and its adoption has not ended. The
// condition is the first thing that adoption saves, so it outlasts the signs that CAPH left. An object that has
// been back with CAPH is adopted again, although it still has its record and may have the condition. A
// cluster that has lost its status halfway is known by its record.
func Adopting(obj Object) bool {
	if storedByCAPH(obj) {
		return true
	}
	if conditions.Has(obj, infrav1.AdoptedCondition) {
		return !conditions.IsTrue(obj, infrav1.AdoptedCondition)
	}
	// Our finalizers have the names of CAPH's, but never come without a record.
	unrecorded := func(recorded Recorded, finalizer string) bool {
		return RecordOf(recorded).OwnerID == "" &&
			(controllerutil.ContainsFinalizer(obj, finalizer) || controllerutil.ContainsFinalizer(obj, infrav1.OldFinalizer(finalizer)))
	}
	switch obj := obj.(type) {
	case *infrav1.HetznerCluster:
		return unrecorded(obj, infrav1.HetznerClusterFinalizer) || RecordOf(obj).Adopting != nil
	case *infrav1.HCloudMachine:
		return unrecorded(obj, infrav1.HCloudMachineFinalizer)
	default:
		return false
	}
}

// Adopt is Run for an object that is Adopting. It goes on while the object is paused, so that the user
// can see the outcome before unpausing. adopt must therefore change nothing at Hetzner but labels. Its
// outcome becomes the condition Adopted, which together with parts makes up Ready.
func (g Gate) Adopt(ctx context.Context, cluster *clusterv1.Cluster, obj Object, parts []string, adopt func() error) (ctrl.Result, error) {
	if selected, err := g.selects(ctx, obj); !selected {
		return g.leave(ctx, obj, err)
	}
	if storedByCAPH(obj) || !conditions.Has(obj, infrav1.AdoptedCondition) {
		return Result(replaceCAPHStatus(ctx, g.Client, obj, metav1.Condition{
			Type: infrav1.AdoptedCondition, Status: metav1.ConditionFalse, Reason: infrav1.AdoptingReason,
			ObservedGeneration: obj.GetGeneration(), LastTransitionTime: metav1.Now(),
		}))
	}
	if _, changed, err := paused.EnsurePausedCondition(ctx, g.Client, cluster, obj); err != nil || changed {
		return ctrl.Result{}, ignoreGone(err)
	}
	all := append([]string{infrav1.AdoptedCondition}, parts...)
	return Save(ctx, g.Client, obj, append([]string{clusterv1.PausedCondition, clusterv1.ReadyCondition}, all...), func() error {
		outcome := Report(obj, infrav1.AdoptedCondition, adopt())
		if !Adopting(obj) && !slices.ContainsFunc(parts, func(part string) bool { return conditions.Has(obj, part) }) {
			conditions.Delete(obj, clusterv1.ReadyCondition) // Being adopted is not being ready. The next Run tells.
			return outcome
		}
		return errors.Join(outcome, Summarize(obj, all...))
	})
}

// storedByCAPH reports whether status is still in CAPH's form, which our schema would refuse to take
// back. Its conditions never name a generation, and ours always do. A cluster's are dropped together
// with its map of failure domains.
func storedByCAPH(obj Object) bool {
	if cluster, ok := obj.(*infrav1.HetznerCluster); ok && cluster.Status.FailureDomains.StoredAsMap() {
		return true
	}
	return slices.ContainsFunc(obj.GetConditions(), func(c metav1.Condition) bool { return c.ObservedGeneration == 0 })
}

// replaceCAPHStatus removes those parts, and sets the given conditions. The IDs of resources stay.
func replaceCAPHStatus(ctx context.Context, c client.Client, obj Object, with ...metav1.Condition) error {
	encoded, err := json.Marshal(with)
	if err != nil {
		return fmt.Errorf("encoding conditions: %w", err)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"conditions":%s,"failureDomains":null}}`, obj.GetResourceVersion(), encoded)
	return outdated(c.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch)))
}
