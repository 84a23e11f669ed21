package host

import (
	"context"

	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/reconcile"
)

var rebootSent = reconcile.Event{Reason: "RebootSent", Action: "Reboot"}

// rebootPlan says what a reboot is for, and how it is sent.
type rebootPlan struct {
	// goal is for messages, as in "booting the rescue system".
	goal string
	// connect reaches the system that is to be rebooted by SSH.
	connect func(context.Context) (*rescue.Session, error)
	// before runs ahead of each method that the server offers, and may be nil.
	before func(context.Context) error
}

// rebooter carries out the reboot on record, and escalates from SSH to a software reset to a hardware reset.
type rebooter struct {
	*scope
	ssh      *hostaccess.SSH
	robot    hostaccess.Robot
	verifier verifier
	timer    *timer
	recorder events.EventRecorder
	options  install.Options
}

// advance sends the reboot, waits for it, or escalates it. The caller has checked that the goal is not reached,
// and seen says what it found instead.
func (r rebooter) advance(ctx context.Context, plan rebootPlan, seen string) (outcome, error) {
	reboot := r.record.Claim.Reboot
	if reboot.SentAt != nil {
		if r.timer.timedOut(reboot.SentAt, r.options.RebootTimeout) {
			return escalate(reboot, plan.goal, seen), nil
		}
		return inProgress("%s by %s: %s", plan.goal, reboot.Method, seen)
	}
	switch sent, err := r.send(ctx, plan); {
	case err != nil:
		return outcome{}, err
	case !sent && reboot.Method == infrav1.RebootByHardware && !r.timer.persists(missRefusal):
		// Giving up has the Machine replaced, which one reply does not justify.
		return outcome{progress: plan.goal + ": Robot refused the hardware reset", requeueAfter: r.options.SlowPoll()}, nil
	case !sent:
		return escalate(reboot, plan.goal, string(reboot.Method)+" is not available, or failed"), nil
	}
	r.robot.Forget()
	reboot.SentAt = r.timer.now()
	ctrl.LoggerFrom(ctx).Info("Sent a reboot", "method", reboot.Method, "goal", plan.goal)
	rebootSent.Emit(r.recorder, r.host, "Sent a reboot by %s for %s", reboot.Method, plan.goal)
	return outcome{started: true, progress: plan.goal + " by " + string(reboot.Method)}, nil
}

// send verifies the server and sends the reboot. It returns false if the method is not available, or failed.
func (r rebooter) send(ctx context.Context, plan rebootPlan) (bool, error) {
	reboot := r.record.Claim.Reboot
	before := func(ctx context.Context) error {
		found := r.ssh.Probe(ctx)
		if r.checker.InstallHasBooted(found) {
			// The caller's own check has missed it, as when a connection broke.
			return reconcile.Waitf(string(r.record.State), "the installed system already runs").RetryAfter(r.options.Poll)
		}
		if err := r.verifier.verifyProbe(ctx, found); err != nil || plan.before == nil {
			return err
		}
		return plan.before(ctx)
	}
	if reboot.Method == infrav1.RebootBySSH {
		if err := before(ctx); err != nil {
			return false, err
		}
		session, err := plan.connect(ctx)
		if err == nil {
			defer session.Close()
			err = session.Reboot(ctx, reboot.FromBootID)
		}
		return err == nil, ctx.Err()
	}
	api, err := r.robot.Client(ctx)
	if err != nil {
		return false, err
	}
	return api.Reset(ctx, r.host.Spec.ServerID, reboot.Method == infrav1.RebootByHardware, before)
}

// escalate puts the next harder method on record, which the next reconcile sends. After the hardest, it fails.
func escalate(reboot *infrav1.HostReboot, goal, seen string) outcome {
	switch reboot.Method {
	case infrav1.RebootBySSH:
		reboot.Method, reboot.SentAt = infrav1.RebootBySoftware, nil
	case infrav1.RebootBySoftware:
		reboot.Method, reboot.SentAt = infrav1.RebootByHardware, nil
	default:
		return failure(infrav1.RebootFailedReason, "%s failed, even by hardware reset: %s. Look at the server's console in Robot", goal, seen)
	}
	return outcome{started: true, progress: goal + " by " + string(reboot.Method)}
}
