package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// blockMovePrefix starts our value of the annotation. Any other value is a user's.
	blockMovePrefix = "werft-hetzner: "

	// moveTimeout is how long clusterctl waits for a host at most. Its pause stays after it has given up or
	// was interrupted, and then counts as anyone's.
	moveTimeout = 7 * time.Minute
)

// blocksMove reports whether work on the server is under way, which are the states with a deadline. A host
// that waits for a review, or for a machine that a restore has not brought, would block for ever.
func (v *visit) blocksMove() bool {
	needsMachine := !v.wiping() && v.record.State != infrav1.HostReleasing
	return v.states()[v.record.State].deadline > 0 && v.record.Review == nil && (v.machine != nil || !needsMachine)
}

// setBlockMove is part of each save of the record, since clusterctl waits only for objects that have the
// annotation when it starts.
func (v *visit) setBlockMove(host *infrav1.HetznerBareMetalHost) {
	value, set := host.Annotations[clusterctlv1.BlockMoveAnnotation]
	switch {
	case set && !strings.HasPrefix(value, blockMovePrefix):
	case v.blocksMove():
		metav1.SetMetaDataAnnotation(&host.ObjectMeta, clusterctlv1.BlockMoveAnnotation, blockMovePrefix+v.blockMoveMessage())
	default:
		delete(host.Annotations, clusterctlv1.BlockMoveAnnotation)
	}
}

// blockMoveMessage quotes only a hold, whose message is the same in each pass and so causes no further write.
func (v *visit) blockMoveMessage() string {
	cause, held := errors.AsType[*reconcile.WaitError](v.waiting)
	if !held || cause.Transient {
		return fmt.Sprintf("the host is in state %s, and can move once the work on its server has ended", v.record.State)
	}
	wayOut := "delete its Machine"
	if v.wiping() {
		wayOut = "set spec.wipeOnRelease to false, which calls off the wipe"
	}
	return fmt.Sprintf("the host is in state %s and cannot go on: %s. If that cannot be resolved, %s", v.record.State, cause.Message, wayOut)
}

// awaitedByMove reports whether clusterctl has paused the Cluster and waits for this host, which then has
// to go on. Anyone else's pause stops the host. So does clusterctl's in the target, since the source may
// still be at work.
func (v *visit) awaitedByMove(ctx context.Context) (bool, error) {
	blocking := strings.HasPrefix(v.host.Annotations[clusterctlv1.BlockMoveAnnotation], blockMovePrefix)
	if !blocking || v.moved() || v.cluster == nil || !ptr.Deref(v.cluster.Spec.Paused, false) {
		return false, nil
	}
	cluster, err := reconcile.Get(ctx, v.APIReader, v.cluster.Namespace, v.cluster.Name, &clusterv1.Cluster{}) // The cache drops managed fields.
	if cluster == nil {
		return false, err
	}
	pausers := slices.DeleteFunc(cluster.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:paused"`))
	})
	if len(pausers) != 1 || pausers[0].Manager != "clusterctl" || pausers[0].Time == nil {
		return false, nil
	}
	return v.Clock.Since(pausers[0].Time.Time) < moveTimeout, nil
}

// stepDuringMove is step for a host that clusterctl waits for. A Machine's deletion cannot end while its
// Cluster is paused, and does not move. So the Machine is marked for the target to delete it again, and
// the HetznerBareMetalMachine so that it does not claim the released host there.
func (v *visit) stepDuringMove(ctx context.Context) error {
	if v.machine != nil && !v.machine.DeletionTimestamp.IsZero() {
		err := reconcile.Patch(ctx, v.Client, v.machine, func(m *infrav1.HetznerBareMetalMachine) {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, infrav1.ReleasedDuringMoveAnnotation, "")
		})
		if err != nil {
			return fmt.Errorf("marking HetznerBareMetalMachine %s as released: %w", v.machine.Name, err)
		}
	}
	if v.owner != nil && !v.owner.DeletionTimestamp.IsZero() && !annotations.HasRemediateMachine(v.owner) {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"",%q:""}}}`, clusterv1.DeleteMachineAnnotation, clusterv1.RemediateMachineAnnotation)
		if err := v.Client.Patch(ctx, v.owner, client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("marking Machine %s for deletion after the move: %w", v.owner.Name, err)
		}
	}
	return v.step(ctx)
}
