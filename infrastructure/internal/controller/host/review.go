package host

import (
	"context"
	"crypto/rand"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/usertext"
)

// review puts a finding on record and returns its hold. The same finding keeps its code.
func (v *visit) review(found infrav1.HostReview) error {
	if old := v.record.Review; old == nil || old.OnDisk != found.OnDisk || !equality.Semantic.DeepEqual(old.Found, found.Found) {
		found.Code = strings.ToLower(rand.Text()[:10])
		v.record.Review = &found
	}
	return v.reviewHold()
}

// reviewHold looks again now and then, since the server may be given up by whoever uses it.
func (v *visit) reviewHold() error {
	review, claim := v.record.Review, v.record.Claim
	keep := "delete this host"
	switch {
	case v.wiping():
		keep = "turn spec.wipeOnRelease off"
	case claim != nil && !claim.Untouched:
		keep = "delete the Machine of " + claim.Machine + ", and then this host"
	}
	if review.OnDisk {
		keep += ", and reboot the server out of the rescue system"
	}
	waiting := reconcile.Waitf(infrav1.NeedsReviewReason,
		"server %d seems to be in other use: %s. Check spec.serverID, and whether this host came from an old backup. To leave the server as it is, %s. To let it be overwritten, run: %s",
		v.host.Spec.ServerID, review.Finding, keep, kubectl.Annotate(v.host, infrav1.ConfirmOverwriteAnnotation, review.Code))
	if claim == nil {
		return waiting
	}
	return waiting.RetryAfter(10 * v.slowPoll())
}

// endReview ends a review of the running system or the name. One of the disks ends when they are read again.
func (v *visit) endReview() {
	if review := v.record.Review; review != nil && !review.OnDisk {
		v.record.Review = nil
	}
}

// takeConfirmation accepts what a review found if the annotation has its code.
func (v *visit) takeConfirmation(ctx context.Context) {
	review, given := v.record.Review, v.host.Annotations[infrav1.ConfirmOverwriteAnnotation]
	if review == nil || !strings.EqualFold(string(usertext.Value([]byte(given))), review.Code) {
		return
	}
	ctrl.LoggerFrom(ctx).Info("The user confirmed that the server may be overwritten", "serverID", v.host.Spec.ServerID, "finding", review.Finding)
	v.accept(review.Found)
	v.consumeAnnotation(infrav1.ConfirmOverwriteAnnotation, given)
	v.record.Review = nil
	if claim := v.record.Claim; claim != nil {
		claim.Restored = false
	}
}

// moved reports whether another object wrote the record, and the server has not been checked since.
func (v *visit) moved() bool { return v.record.UID != "" && v.record.UID != v.host.UID }

// noteMove withdraws the trust that only an unbroken record deserves.
func (v *visit) noteMove() {
	if !v.moved() {
		return
	}
	if isClaimedName(v.accepted().Name) {
		v.record.Accepted.Name = ""
	}
	if claim := v.record.Claim; claim != nil && !claim.Untouched {
		claim.Restored = true
	} else {
		v.record.UID = v.host.UID
	}
}

// recheck verifies a server that is under review, or whose host has just been moved or restored.
func (v *visit) recheck(ctx context.Context) error {
	claim := v.record.Claim
	if claim == nil || claim.Credentials == nil || (v.record.Review == nil && !v.moved()) {
		return nil
	}
	switch v.record.State {
	case infrav1.HostPreparing, infrav1.HostReleasing, infrav1.HostNeedsReview:
		return nil // The first two verify by themselves, and the last does nothing.
	default:
		err := v.verify(ctx)
		if v.record.State == infrav1.HostProvisioned && v.record.Review == nil {
			return nil // Robot being away is no fault of a running node's.
		}
		return err
	}
}
