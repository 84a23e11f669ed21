package host

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/annotations"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph/baremetal"
	"github.com/werft-capi/werft/infrastructure/internal/firstboot"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/reconcile"
)

// claimHandler follows the host's machine: it begins a claim, and decides when that has to end.
type claimHandler struct {
	*scope
	ssh      *hostaccess.SSH
	verifier verifier
	runner   reconcile.Runner
	options  install.Options
}

// awaitClaim handles state Available. Work starts once a machine and the host name each other.
func (h claimHandler) awaitClaim(ctx context.Context) (outcome, error) {
	switch {
	case h.host.Consumer() == "":
		if withheld := pool.Withheld(h.host); withheld != nil {
			return outcome{}, withheld
		}
		if err := h.verifier.checkUnique(ctx); err != nil || h.record.Review == nil {
			return outcome{}, err
		}
		return outcome{}, h.verifier.reviewWait()
	case h.Machine.ServerID() == h.host.Spec.ServerID:
		h.record.BeginClaim(h.Consumer)
		h.record.AssumeInstalled()
		h.record.Review = nil // The use that was found may be this very machine's.
		return enter(infrav1.HostProvisioned)
	case !h.Machine.DeletionTimestamp.IsZero() || !h.host.DeletionTimestamp.IsZero() || h.Machine.Spec.ProviderID != "":
		return h.dropUnusedClaim()
	case h.Machine.HostName() == h.host.Name:
		h.record.BeginClaim(h.Consumer)
		h.record.Claim.Untouched = true
		return enter(infrav1.HostPreparing)
	case h.Machine.HostName() != "":
		// A manager may have died while its claim on this host was in flight, and the next one claimed another.
		other, err := reconcile.Get(ctx, h.runner.APIReader, h.host.Namespace, h.Machine.HostName(), &infrav1.HetznerBareMetalHost{})
		if err != nil {
			return outcome{}, err
		}
		if other != nil && other.Consumer() == h.Machine.Name {
			h.record.DropConsumer()
		}
	}
	return inProgress("waiting for HetznerBareMetalMachine %s to confirm its claim", h.Machine.Name)
}

// interrupt checks what outranks a state's own work. It returns an empty outcome if the handler is to run.
func (h claimHandler) interrupt(ctx context.Context) (outcome, error) {
	switch claim, deleting := h.record.Claim, !h.host.DeletionTimestamp.IsZero(); {
	case h.host.Consumer() == "" || h.record.State == infrav1.HostReleasing:
		return outcome{}, nil
	case h.Machine == nil:
		return h.awaitMachine(ctx)
	case annotations.HasPaused(h.Machine) || metav1.HasAnnotation(h.Machine.ObjectMeta, clusterctlv1.DeleteForMoveAnnotation):
		return outcome{}, reconcile.Waitf(clusterv1.PausedReason, "HetznerBareMetalMachine %s is paused", h.Machine.Name).RetryAfter(h.options.SlowPoll())
	case claim == nil:
		return outcome{}, nil
	case !h.Machine.DeletionTimestamp.IsZero():
		return h.releaseUnlessAbandoned()
	case claim.System == nil && h.Machine.Spec.ProviderID != "":
		h.record.AssumeInstalled() // The record is older than the machine, as after a partial restore.
		return enter(infrav1.HostProvisioned)
	case claim.Untouched && h.record.Review != nil && (h.host.InMaintenance() || deleting || reconcile.HasReason(h.verifier.checkUnique(ctx), infrav1.DuplicateServerReason)):
		return h.dropUnusedClaim() // The machine can still take another host.
	case h.host.InMaintenance():
		return outcome{}, h.evict(ctx, infrav1.MaintenanceReason, "spec.maintenanceMode is on")
	case deleting:
		return outcome{}, h.evict(ctx, infrav1.WaitingForEvictionReason, "the host is being deleted")
	default:
		return outcome{}, nil
	}
}

func (h claimHandler) releaseUnlessAbandoned() (outcome, error) {
	switch abandoned, err := annotation.Bool(h.Machine, infrav1.AbandonAnnotation); {
	case err != nil:
		return outcome{}, err
	case abandoned:
		return outcome{}, reconcile.Waitf(infrav1.MachineNotFoundReason, "HetznerBareMetalMachine %s is being abandoned", h.Machine.Name).RetryAfter(h.options.Poll)
	default:
		return enter(infrav1.HostReleasing)
	}
}

// awaitMachine never releases a server by itself: during a move or a restore, a host may arrive before its
// machine. It does drop a claim on which no work has begun, since a deletion can overtake the machine's
// finalizer. consumerRef has a UID only until work begins, so one whose record was lost is kept.
func (h claimHandler) awaitMachine(ctx context.Context) (outcome, error) {
	followed, err := baremetal.FollowClaim(ctx, h.runner.Client, h.host, h.record)
	release, invalid := annotation.Bool(h.host, infrav1.ReleaseAnnotation)
	switch claim := h.record.Claim; {
	case followed:
		return enter(infrav1.HostAvailable)
	case err != nil || invalid != nil:
		return outcome{}, cmp.Or(err, invalid)
	case (claim == nil && (release || h.host.Spec.ConsumerRef.UID != "")) || (claim != nil && claim.Untouched):
		return h.dropUnusedClaim()
	case release:
		return enter(infrav1.HostReleasing)
	default:
		return outcome{}, reconcile.Waitf(infrav1.MachineNotFoundReason,
			"the host is claimed by HetznerBareMetalMachine %s, which does not exist. If it is gone for good, run: %s",
			h.host.Consumer(), kubectl.Annotate(h.host, infrav1.ReleaseAnnotation, "true"))
	}
}

// dropUnusedClaim ends a claim that has done nothing to the server, whether or not it is on record yet.
func (h claimHandler) dropUnusedClaim() (outcome, error) {
	h.record.DropConsumer()
	return outcome{next: infrav1.HostAvailable, progress: "letting go of a claim that was never used"}, nil
}

// evict asks for the Machine to be replaced, which drains its Node first, and returns the WaitError until then.
func (h claimHandler) evict(ctx context.Context, reason, cause string) error {
	haltInstall(ctx, h.ssh)
	if h.Owner == nil {
		return reconcile.Waitf(reason, "%s. Delete HetznerBareMetalMachine %s to release the host", cause, h.Machine.Name).RetryAfter(h.options.SlowPoll())
	}
	if _, err := annotation.RequestRemediation(ctx, h.runner.Client, h.Owner); err != nil {
		return err
	}
	return reconcile.Waitf(reason, "%s. Machine %s is marked for its MachineHealthCheck to replace; without one, delete it", cause, h.Owner.Name)
}

// awaitReplacement handles state Failed.
func (h claimHandler) awaitReplacement(ctx context.Context) (outcome, error) {
	why := cmp.Or(h.record.Claim.Failure, &infrav1.HostFailure{Reason: string(infrav1.HostFailed), Message: "provisioning failed"})
	// The template may be at fault, and would then have one host after the other installed.
	if h.Owner != nil && h.Machine.Spec.ProviderID == "" && h.record.Claim.Failure != nil && !hostrecord.HostAtFault(why) && !firstboot.Replaceable(h.Owner) {
		return outcome{}, reconcile.Waitf(why.Reason, "%s. %s", why.Message, firstboot.Outlook(h.Owner))
	}
	return outcome{}, h.evict(ctx, why.Reason, why.Message)
}

// awaitReview handles state NeedsReview, which only the machine's deletion ends.
func (h claimHandler) awaitReview(context.Context) (outcome, error) {
	return outcome{}, cmp.Or(h.record.CompleteClaim(h.Consumer, h.options.SlowPoll()), baremetal.ReviewWait(h.host, h.record))
}

// isAbandoned reports whether the host is being deleted and its server is to stay as it is: because of a move or
// the annotation, or because no machine is left to release it for.
func (h claimHandler) isAbandoned() (bool, error) {
	if h.host.DeletionTimestamp.IsZero() {
		return false, nil
	}
	orphaned := h.host.Consumer() != "" && h.Machine == nil && h.record.State != infrav1.HostReleasing
	if orphaned || metav1.HasAnnotation(h.host.ObjectMeta, clusterctlv1.DeleteForMoveAnnotation) {
		return true, nil
	}
	return annotation.Bool(h.host, infrav1.AbandonAnnotation)
}
