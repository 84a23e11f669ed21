package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/inuse"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/usertext"
)

// verifier checks that the server is the claim's to work on, and starts a review if it seems to be in other use.
type verifier struct {
	*scope
	ssh     *hostaccess.SSH
	robot   hostaccess.Robot
	cache   client.Reader
	options install.Options
}

// checkUnique returns a WaitError if another host or machine has the same server.
func (v verifier) checkUnique(ctx context.Context) error {
	all, err := pool.Read(ctx, v.cache)
	if err != nil {
		return err
	}
	return all.CheckUnique(v.host, cmp.Or(v.record.Claim, &infrav1.HostClaim{}).Machine)
}

// verify comes before each rename, reboot and change of the boot configuration. It asks the server itself, and
// returns the WaitError of a review if that seems to be in other use.
func (v verifier) verify(ctx context.Context) error { return v.verifyProbe(ctx, v.ssh.Probe(ctx)) }

// verifyIfUnknown is verify for a state that waits, and was answered by a system that it did not expect. It
// costs a Robot request only if that system is unknown.
func (v verifier) verifyIfUnknown(ctx context.Context) error {
	found := v.ssh.Probe(ctx)
	if found.Interrupted || v.checker.ServesClaim(found) || v.checker.SystemFinding(found, v.record.Claim.Hostname) == "" {
		return nil
	}
	return v.verifyProbe(ctx, found)
}

// verifyProbe is verify for a probe that has just been made.
func (v verifier) verifyProbe(ctx context.Context, found inuse.Probe) error {
	claim, serves := v.record.Claim, v.checker.ServesClaim(found)
	if serves && !found.Identified {
		// A host key is all that is known, and an image may bring the same one to each install.
		server, err := v.robot.Read(ctx)
		if err != nil {
			return err
		}
		serves = !inuse.IsNodeName(server.Name) || server.Name == claim.Hostname
	}
	if serves {
		v.record.UID, claim.Restored = v.host.UID, false
		v.endReview()
		return nil
	}
	if found.Interrupted && !v.checker.IsKnown(found.System()) {
		return reconcile.Waitf(string(v.record.State), "checking the server: the SSH connection broke").RetryAfter(v.options.Poll)
	}
	server, err := v.robot.Read(ctx)
	if err != nil {
		return err
	}
	if found.Answers() && !found.Identified && v.checker.SystemFinding(found, server.Name) != "" {
		listed, err := v.robot.RescueHostKeys(ctx)
		if err != nil {
			return err
		}
		found.Rescue = rescue.MatchesFingerprint(found.HostKey, listed...)
	}
	v.record.UID = v.host.UID
	if review := v.record.Review; review != nil && !found.Answers() && review.Found.Name == server.Name {
		return v.reviewWait() // Silence does not show that what was found has gone.
	}
	if finding := cmp.Or(v.checker.NameFinding(found, server.Name), v.checker.SystemFinding(found, server.Name)); finding != "" {
		return v.startReview(&infrav1.HostReview{Finding: finding, Found: inuse.TraitsOf(found.System(), server.Name)})
	}
	v.endReview()
	if claim.Untouched {
		v.checker.AcceptRunning(found, server.Name)
	}
	return nil
}

// recheck verifies a server that is under review, or whose host has just been moved or restored.
func (v verifier) recheck(ctx context.Context) error {
	// The first two states verify by themselves, and the last does nothing.
	exempt := slices.Contains([]infrav1.HostState{infrav1.HostPreparing, infrav1.HostReleasing, infrav1.HostNeedsReview}, v.record.State)
	if claim := v.record.Claim; exempt || claim == nil || claim.Credentials == nil || (v.record.Review == nil && !v.record.Moved()) {
		return nil
	}
	err := v.verify(ctx)
	if v.record.State == infrav1.HostProvisioned && v.record.Review == nil {
		return nil // An outage of Robot is no fault of a running node's.
	}
	return err
}

// startReview puts a finding on record and returns its WaitError. The same finding keeps its code.
func (v verifier) startReview(found *infrav1.HostReview) error {
	if old := v.record.Review; old == nil || old.OnDisk != found.OnDisk || !equality.Semantic.DeepEqual(old.Found, found.Found) {
		found.Code = strings.ToLower(rand.Text()[:10])
		v.record.Review = found
	}
	return v.reviewWait()
}

// reviewWait returns the WaitError of the review on record. A claimed server is checked again now and then, since
// whoever uses it may give it up.
func (v verifier) reviewWait() error {
	review, claim := v.record.Review, v.record.Claim
	keep := "delete this host"
	switch {
	case v.record.Wiping():
		keep = "turn spec.wipeOnRelease off"
	case claim != nil && !claim.Untouched:
		keep = "delete the Machine of " + claim.Machine + ", and then this host"
	}
	if review.OnDisk {
		keep += ", and reboot the server out of the rescue system"
	}
	wait := reconcile.Waitf(infrav1.NeedsReviewReason,
		"server %d seems to be in other use: %s. Check spec.serverID, and whether this host came from an old backup. To leave the server as it is, %s. To let it be overwritten, run: %s",
		v.host.Spec.ServerID, review.Finding, keep, kubectl.Annotate(v.host, infrav1.ConfirmOverwriteAnnotation, review.Code))
	if claim != nil {
		wait.RequeueAfter = v.options.IdlePoll()
	}
	return wait
}

// endReview ends a review of the running system or the name. One of the disks ends when they are read again.
func (v verifier) endReview() {
	if review := v.record.Review; review != nil && !review.OnDisk {
		v.record.Review = nil
	}
}

// consumeConfirmation accepts what a review found if the annotation has its code.
func (v verifier) consumeConfirmation(ctx context.Context) {
	review, given := v.record.Review, v.host.Annotations[infrav1.ConfirmOverwriteAnnotation]
	if review == nil || !strings.EqualFold(usertext.Value(given), review.Code) {
		return
	}
	ctrl.LoggerFrom(ctx).Info("The user confirmed that the server may be overwritten", "finding", review.Finding)
	v.checker.Accept(review.Found)
	v.record.ConsumeAnnotation(infrav1.ConfirmOverwriteAnnotation, given)
	v.record.Review = nil
	if claim := v.record.Claim; claim != nil {
		claim.Restored = false
	}
}
