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
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// blockMovePrefix starts our value of the annotation. Any other value is a user's.
	blockMovePrefix = "werft-hetzner: "

	// moveTimeout is how long clusterctl waits for a host at most. Its pause stays after it has given up or
	// was interrupted, and then counts as anyone's.
	moveTimeout = 7 * time.Minute
)

// blockMoveMessage says why clusterctl must wait for the host, or nothing. Work on the server is under way in the
// states with a deadline, but a host that waits for a review, or for a machine that a restore has not brought,
// would block for ever. Of errors it quotes only a WaitError, whose text is stable and so causes no further write.
func blockMoveMessage(s *scope, current state, handlerErr error) string {
	needsMachine := !s.record.Wiping() && s.record.State != infrav1.HostReleasing
	if current.deadline == 0 || s.record.Review != nil || (needsMachine && s.Machine == nil) {
		return ""
	}
	cause, waiting := errors.AsType[*reconcile.WaitError](handlerErr)
	if !waiting || cause.Transient {
		return fmt.Sprintf("the host is in state %s, and can move once the work on its server has ended", s.record.State)
	}
	wayOut := "delete its Machine"
	if s.record.Wiping() {
		wayOut = "set spec.wipeOnRelease to false, which calls off the wipe"
	}
	return fmt.Sprintf("the host is in state %s and cannot go on: %s. If that cannot be resolved, %s", s.record.State, cause.Message, wayOut)
}

// setBlockMove returns the edit that sets our annotation, or without a message removes it.
func setBlockMove(message string) func(*infrav1.HetznerBareMetalHost) {
	return func(host *infrav1.HetznerBareMetalHost) {
		switch value, set := host.Annotations[clusterctlv1.BlockMoveAnnotation]; {
		case set && !strings.HasPrefix(value, blockMovePrefix):
		case message != "":
			metav1.SetMetaDataAnnotation(&host.ObjectMeta, clusterctlv1.BlockMoveAnnotation, blockMovePrefix+message)
		default:
			delete(host.Annotations, clusterctlv1.BlockMoveAnnotation)
		}
	}
}

// awaitedByMove reports whether clusterctl has paused the Cluster and waits for this host, which then has
// to go on. Anyone else's pause stops the host. So does clusterctl's in the target, since the source may
// still be at work.
func awaitedByMove(ctx context.Context, r reconcile.Runner, s *scope) (bool, error) {
	blocking := strings.HasPrefix(s.host.Annotations[clusterctlv1.BlockMoveAnnotation], blockMovePrefix)
	if !blocking || s.record.Moved() || s.Cluster == nil || !ptr.Deref(s.Cluster.Spec.Paused, false) {
		return false, nil
	}
	cluster, err := reconcile.Get(ctx, r.APIReader, s.Cluster.Namespace, s.Cluster.Name, &clusterv1.Cluster{}) // The cache drops managed fields.
	if cluster == nil {
		return false, err
	}
	pausers := slices.DeleteFunc(cluster.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:paused"`))
	})
	return len(pausers) == 1 && pausers[0].Manager == "clusterctl" && pausers[0].Time != nil && r.Clock.Since(pausers[0].Time.Time) < moveTimeout, nil
}

// duringMove returns the step of a host that clusterctl waits for. A Machine's deletion cannot end while its
// Cluster is paused, and does not move. So the Machine is first marked for the target to delete it again, and
// the HetznerBareMetalMachine so that it does not claim the released host there.
func duringMove(c client.Client, consumer hostrecord.Consumer, step reconcile.Step) reconcile.Step {
	return func(ctx context.Context) (_ reconcile.Result, err error) {
		if machine := consumer.Machine; machine != nil && !machine.DeletionTimestamp.IsZero() {
			err = reconcile.Patch(ctx, c, machine, func(m *infrav1.HetznerBareMetalMachine) {
				metav1.SetMetaDataAnnotation(&m.ObjectMeta, infrav1.ReleasedDuringMoveAnnotation, "")
			})
		}
		// annotation.RequestRemediation leaves a Machine that is being deleted alone.
		if owner := consumer.Owner; err == nil && owner != nil && !owner.DeletionTimestamp.IsZero() && !annotations.HasRemediateMachine(owner) {
			err = reconcile.Patch(ctx, c, owner, func(m *clusterv1.Machine) {
				annotations.AddAnnotations(m, map[string]string{clusterv1.DeleteMachineAnnotation: "", clusterv1.RemediateMachineAnnotation: ""})
			})
		}
		if err != nil {
			return reconcile.Result{}, fmt.Errorf("marking the machine for deletion after the move: %w", err)
		}
		return step(ctx)
	}
}
