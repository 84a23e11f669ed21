package pass

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// storedByCAPH reports whether status is still in CAPH's form, which our schema would refuse to take
// back. Its conditions never name a generation, and ours always do. A cluster's are dropped together
// with its map of failure domains.
func storedByCAPH(obj Object) bool {
	if cluster, ok := obj.(*infrav1.HetznerCluster); ok && cluster.Status.FailureDomains.StoredAsMap() {
		return true
	}
	return slices.ContainsFunc(obj.GetConditions(), func(c metav1.Condition) bool { return c.ObservedGeneration == 0 })
}

// dropCAPHStatus removes those parts. The IDs of resources stay.
func dropCAPHStatus(ctx context.Context, c client.Client, obj Object) error {
	patch := `{"metadata":{"resourceVersion":"` + obj.GetResourceVersion() + `"},"status":{"conditions":null,"failureDomains":null}}`
	return outdated(c.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}
