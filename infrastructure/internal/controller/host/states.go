package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// outcome is a handler's report. A handler that waits for something other than the host returns a hold
// instead, which stops the state's deadline.
type outcome struct {
	// next is the state to enter. Empty means stay.
	next infrav1.HostState
	// progress says what is going on. A settled host has none.
	progress string
	// slow says that the next look costs a Robot request.
	slow bool
	// started says that a reboot or job has just begun, from which the deadline runs anew.
	started bool
	// failure gives up on the claim.
	failure *infrav1.HostFailure
	// permanent says that the failure is the host's own, and would strike any other machine too.
	permanent bool
}

func enter(state infrav1.HostState) (outcome, error) { return outcome{next: state}, nil }

func working(format string, args ...any) (outcome, error) {
	return outcome{progress: fmt.Sprintf(format, args...)}, nil
}

func failure(reason, format string, args ...any) outcome {
	return outcome{failure: &infrav1.HostFailure{Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

type handlerFunc func(*visit, context.Context) (outcome, error)

type state struct {
	run handlerFunc
	// deadline is zero only where a host rests, or waits for a person.
	deadline time.Duration
	// overdue is the way out after the deadline. Nil fails the claim.
	overdue handlerFunc
}

func (o *Reconciler) states() map[infrav1.HostState]state {
	// A reboot escalates by itself after each RebootTimeout. The deadline catches what keeps it from that.
	reboot := 2 * o.RebootTimeout
	return map[infrav1.HostState]state{
		infrav1.HostAvailable:       {run: (*visit).awaitClaim},
		infrav1.HostPreparing:       {run: (*visit).prepare, deadline: 10 * time.Minute},
		infrav1.HostRescuing:        {run: (*visit).rescueToInstall, deadline: reboot},
		infrav1.HostInspecting:      {run: (*visit).inspect, deadline: 10 * time.Minute},
		infrav1.HostPreProvisioning: {run: (*visit).preProvision, deadline: o.InstallTimeout},
		infrav1.HostInstalling:      {run: (*visit).install, deadline: o.InstallTimeout},
		infrav1.HostBooting:         {run: (*visit).boot, deadline: reboot},
		infrav1.HostBootstrapping:   {run: (*visit).awaitCloudInit, deadline: 30 * time.Minute},
		infrav1.HostProvisioned:     {run: (*visit).serve},
		infrav1.HostRebooting:       {run: (*visit).reboot, deadline: reboot},
		infrav1.HostFailed:          {run: (*visit).awaitReplacement},
		infrav1.HostNeedsReview:     {run: (*visit).awaitReview},
		infrav1.HostReleasing:       {run: (*visit).release, deadline: releaseTimeout, overdue: (*visit).releaseUncleaned},
		infrav1.HostRescuingToWipe:  {run: (*visit).rescueToWipe, deadline: reboot},
		infrav1.HostWiping:          {run: (*visit).wipe, deadline: 72 * time.Hour},
	}
}

// step runs the current state's handler and saves what came of it. It returns nil for a settled host.
func (v *visit) step(ctx context.Context) error {
	if _, err := v.host.Record(); err != nil {
		return reconcile.Waitf(infrav1.RecordDamagedReason, "%v: restore it from a backup, or remove it", err)
	}
	if v.record.State == "" {
		v.record.State = infrav1.HostAvailable
	}
	from := v.record.State
	current, known := v.states()[from]
	if !known || (v.record.Claim == nil) != (from == infrav1.HostAvailable) {
		return reconcile.Waitf(infrav1.RecordDamagedReason, "this version does not know state %q with this claim: run the version that wrote it", from)
	}
	if leaving, err := v.leaving(); err != nil {
		return err
	} else if leaving {
		return v.letGo(ctx)
	}
	if v.record.Revision > 0 && !equality.Semantic.DeepEqual(v.host.Status.Record, v.record) {
		// Act only on a record that is in both its places. The write brings the next pass.
		return errors.Join(v.save(ctx), v.unchanged())
	}

	reviewed := v.record.Review
	v.noteMove()
	v.takeConfirmation(ctx)
	result, waiting := v.dispatch(ctx, current)
	v.waiting = waiting
	v.apply(result, waiting, current)
	if err := v.save(ctx); err != nil {
		return err
	}
	if review := v.record.Review; review != nil && review != reviewed {
		reviewNeeded.Emit(v.Recorder, v.host, "Server %d seems to be in other use: %s", v.host.Spec.ServerID, review.Finding)
	}
	if v.record.State != from {
		v.announce(from, result)
		return v.unchanged()
	}
	switch {
	case waiting != nil:
		return waiting
	case result.progress == "":
		return nil
	case result.slow:
		return reconcile.Waitf(string(from), "%s", result.progress).RetryAfter(v.slowPoll())
	default:
		return reconcile.Waitf(string(from), "%s", result.progress).RetryAfter(v.Poll)
	}
}

// unchanged is the result of a pass that has only saved a state, whose handler has yet to report.
func (v *visit) unchanged() error {
	if v.record.State == infrav1.HostProvisioned {
		return &reconcile.WaitError{RequeueAfter: v.Poll}
	}
	return reconcile.Waitf(string(v.record.State), "entered state %s", v.record.State).RetryAfter(v.Poll)
}

func (v *visit) dispatch(ctx context.Context, current state) (outcome, error) {
	if result, err := v.interrupt(ctx); err != nil || result != (outcome{}) {
		return result, err
	}
	if err := v.recheck(ctx); err != nil {
		return outcome{}, v.explain(err)
	}
	result, err := current.run(v, ctx)
	if err != nil || result.next != "" || result.failure != nil || result.started || current.deadline == 0 || !v.timedOut(v.record.Since, current.deadline) {
		return result, v.explain(err)
	}
	if current.overdue != nil {
		return current.overdue(v, ctx)
	}
	if claim := v.record.Claim; claim.Credentials != nil && reconcile.HasReason(v.verify(ctx), infrav1.NeedsReviewReason) {
		return outcome{}, v.reviewHold() // The state waited for a server that is no longer the claim's.
	}
	v.haltInstall(ctx)
	return failure(infrav1.DeadlineExceededReason, "state %s did not end within %s: %s", v.record.State, current.deadline, result.progress), nil
}

// apply is the one place where the state changes.
func (v *visit) apply(result outcome, waiting error, current state) {
	if result.failure != nil {
		result.next = v.fail(result)
	}
	if result.next != "" || result.started || (!v.missed && waiting == nil) {
		v.record.Misses = nil
	}
	switch {
	case result.next != "":
		v.record.State, v.record.Since = result.next, nil
		if result.next == infrav1.HostAvailable {
			v.record.Claim = nil
		} else {
			v.record.Claim.Reboot = nil
		}
		if v.states()[result.next].deadline > 0 {
			v.record.Since = v.now()
		}
	case waiting != nil || current.deadline == 0:
		v.record.Since = nil
	case result.started || v.record.Since == nil:
		v.record.Since = v.now()
	}
}

// fail notes a failure and returns the state that follows it.
func (v *visit) fail(result outcome) infrav1.HostState {
	result.failure.Time = *v.now()
	v.host.Status.LastFailure = result.failure
	if result.permanent || v.wiping() {
		v.edits = append(v.edits, func(host *infrav1.HetznerBareMetalHost) {
			metav1.SetMetaDataAnnotation(&host.ObjectMeta, infrav1.PermanentErrorAnnotation, result.failure.Time.UTC().Format(time.RFC3339))
		})
	}
	if v.wiping() {
		v.setCondition(infrav1.CleanedCondition, false, infrav1.WipeFailedReason, "the disks were not wiped: "+result.failure.Message)
		return infrav1.HostAvailable
	}
	v.record.Claim.Failure = result.failure.DeepCopy()
	v.record.Claim.Failure.Log = ""
	return infrav1.HostFailed
}
