package host

import (
	"context"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// ladder is a reboot that escalates from SSH to a software reset to a hardware reset.
type ladder struct {
	// goal says what the reboot is for, as in "booting the rescue system".
	goal string
	// dial reaches the system that is to be rebooted by SSH.
	dial func(context.Context) (login, error)
	// before runs ahead of each rung that the server offers, and may be nil.
	before func(context.Context) error
}

var nextMethod = map[infrav1.RebootMethod]infrav1.RebootMethod{
	infrav1.RebootBySSH:      infrav1.RebootBySoftware,
	infrav1.RebootBySoftware: infrav1.RebootByHardware,
}

// climb sends the reboot on record, waits for it, or moves to the next rung. The caller has looked for
// the goal, and seen says what it found instead.
func (v *visit) climb(ctx context.Context, l ladder, seen string) (outcome, error) {
	reboot := v.record.Claim.Reboot
	if reboot.SentAt != nil {
		if v.timedOut(reboot.SentAt, v.RebootTimeout) {
			return v.escalate(l, seen)
		}
		return working("%s by %s: %s", l.goal, reboot.Method, seen)
	}
	sent, err := v.send(ctx, l)
	if err != nil {
		return outcome{}, err
	}
	if !sent && reboot.Method == infrav1.RebootByHardware && !v.persists(missRefusal) {
		// Giving up has the Machine replaced, which one reply does not justify.
		return outcome{slow: true, progress: l.goal + ": Robot refused the hardware reset"}, nil
	}
	if !sent {
		return v.escalate(l, string(reboot.Method)+" is not available, or failed")
	}
	v.forgetServerRead()
	reboot.SentAt = v.now()
	rebootSent.Emit(v.Recorder, v.host, "Sent a reboot by %s for %s", reboot.Method, l.goal)
	return outcome{started: true, progress: l.goal + " by " + string(reboot.Method)}, nil
}

func (v *visit) send(ctx context.Context, l ladder) (bool, error) {
	reboot := v.record.Claim.Reboot
	before := func(ctx context.Context) error {
		found := v.probe(ctx)
		if v.installHasBooted(found) {
			// The caller's own look has missed it, as when a connection broke.
			return reconcile.Waitf(string(v.record.State), "the installed system already runs").RetryAfter(v.Poll)
		}
		if err := v.judge(ctx, found); err != nil || l.before == nil {
			return err
		}
		return l.before(ctx)
	}
	if reboot.Method == infrav1.RebootBySSH {
		if err := before(ctx); err != nil {
			return false, err
		}
		session, err := l.dial(ctx)
		if err == nil {
			defer session.Close()
			err = session.Reboot(ctx, reboot.FromBootID)
		}
		return err == nil, ctx.Err()
	}
	api, err := v.robotClient(ctx)
	if err != nil {
		return false, err
	}
	return api.Reset(ctx, v.host.Spec.ServerID, reboot.Method == infrav1.RebootByHardware, before)
}

// installHasBooted reports whether the claim's own system answers although the record has not seen it boot.
func (v *visit) installHasBooted(found probeResult) bool {
	claim := v.record.Claim
	if claim.System == nil {
		return found.Claim == claim.ID
	}
	pinned := overlap(claim.System.HostKeys, found.system().HostKeys)
	return v.record.State == infrav1.HostBooting && pinned && (found.Claim == claim.ID || found.interrupted)
}

func (v *visit) escalate(l ladder, seen string) (outcome, error) {
	reboot := v.record.Claim.Reboot
	next, left := nextMethod[reboot.Method]
	if !left {
		return failure(infrav1.RebootFailedReason, "%s failed, even by hardware reset: %s. Look at the server's console in Robot", l.goal, seen), nil
	}
	reboot.Method, reboot.SentAt = next, nil
	return outcome{started: true, progress: l.goal + " by " + string(next)}, nil
}
