package machine

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/firstboot"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/resource/server"
	"github.com/werft-capi/werft/internal/reconcile"
)

// bootPollWindow is how long a server without a Node is read more often than by the resync.
const bootPollWindow = 30 * time.Minute

// checkFirstBoot returns a WaitError if the first boot of a server with node set-up has failed. A node that cannot
// report that switches itself off.
func (r *Reconciler) checkFirstBoot(ctx context.Context, s *server.Scope, found *hcloud.Server) (reconcile.Result, error) {
	switch boot := s.Record.FirstBoot; {
	case boot == nil:
		return reconcile.Result{}, nil
	case s.Machine.Status.NodeRef.IsDefined():
		return reconcile.Result{}, s.Record.Update(ctx, func(record *infrav1.Record) { record.FirstBoot = nil })
	case !firstboot.Failed(s.HCloudMachine, found, r.Clock.Now()):
		return r.pollBoot(s), nil
	case boot.Failure == nil:
		failure := &infrav1.BootFailure{Time: metav1.NewTime(r.Clock.Now()).Rfc3339Copy(), PoweredOff: true}
		if err := s.Record.Update(ctx, func(record *infrav1.Record) { record.FirstBoot.Failure = failure }); err != nil {
			return reconcile.Result{}, err
		}
		firstboot.FailedEvent.Emit(r.Recorder, s.HCloudMachine, "%s", firstboot.Describe(failure, s.ControlPlane()))
	}
	failure := s.Record.FirstBoot.Failure
	return reconcile.Result{}, reconcile.Waitf(infrav1.BootFailedReason, "%s. %s%s",
		firstboot.Describe(failure, s.ControlPlane()), firstboot.Outlook(s.Machine), firstboot.VersionAdvice(s.HCloudMachine, failure))
}

// pollBoot asks whether a booting server has switched itself off, when that is due.
func (r *Reconciler) pollBoot(s *server.Scope) reconcile.Result {
	now := r.Clock.Now()
	running := now
	if conditions.IsTrue(s.HCloudMachine, infrav1.ServerReadyCondition) {
		running = conditions.GetLastTransitionTime(s.HCloudMachine, infrav1.ServerReadyCondition).Time
	}
	due, next := bootPollTimes(running, now, r.Timing.BootPollInterval)
	if !due.IsZero() {
		s.Project.CheckStoppedSince(due) // If the server is off, that enqueues the machine.
	}
	return reconcile.Result{RequeueAfter: next}
}

// bootPollTimes returns the time since which a server must have been read, and when to ask again. Either may be zero.
// The times are multiples of the interval, so that all servers share one list. No read is due in the first interval,
// in which a node has hardly failed and switched itself off, and by whose end many have a Node.
func bootPollTimes(running, now time.Time, interval time.Duration) (due time.Time, next time.Duration) {
	if now.Sub(running) > bootPollWindow {
		return time.Time{}, 0
	}
	last := now.Truncate(interval)
	if last.Sub(running) >= interval {
		due = last
	}
	return due, last.Add(interval).Sub(now)
}
