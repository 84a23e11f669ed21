package remediation

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

func (r *Remediation) reboot(ctx context.Context, before state) (reconcile.Result, error) {
	after := state{Count: before.Count + 1, Last: r.runner.Clock.Now(), BootID: bootID(r.Machine), ResetAfter: before.ResetAfter}
	if err := r.send(ctx, before, after, r.Target.Reboot); err != nil {
		return reconcile.Result{}, err
	}
	ctrl.LoggerFrom(ctx).Info("Requested a reboot of the unhealthy Machine", "reboot", after.Count, "limit", r.Strategy.RetryLimit)
	rebootEvent.Emit(r.runner.Recorder, r.request, "Reboot %d of %d", after.Count, r.Strategy.RetryLimit)
	return r.rebooted(after, poolPollInterval), r.startCooldown(ctx, after.Last)
}

// needsReset reports whether the last reboot, whose timeout has passed, has shown no effect: the Node has reported
// no other boot. A Machine that never had a Node gets no reset, since a first boot is not repeated.
func (r *Remediation) needsReset(saved state) bool {
	if r.Resetter == nil || r.MissingKind != "" || r.Strategy.RetryLimit <= 0 || saved.Count == 0 || saved.ResetAfter > 0 || neverHadNode(r.Machine) {
		return false
	}
	now := bootID(r.Machine)
	return saved.BootID == "" || now == "" || now == saved.BootID
}

func (r *Remediation) reset(ctx context.Context, before state) (reconcile.Result, error) {
	after := state{Count: before.Count, Last: r.runner.Clock.Now(), ResetAfter: before.Count}
	if err := r.send(ctx, before, after, r.Resetter.Reset); err != nil {
		return reconcile.Result{}, err
	}
	ctrl.LoggerFrom(ctx).Info("Requested a reset of the unhealthy Machine, whose reboot has shown no effect", "reboot", after.Count)
	resetEvent.Emit(r.runner.Recorder, r.request, "Reboot %d has shown no effect, so the server is reset", after.Count)
	return r.rebooted(after, poolPollInterval), r.startCooldown(ctx, after.Last)
}

// send saves the state after a reboot or a reset before it requests that, so that no crash can lead to one too many.
// If the request does not count, it puts the state before back, with a backoff, and returns an error.
func (r *Remediation) send(ctx context.Context, before, after state, request func(context.Context) (bool, error)) error {
	if b := before.Backoff; b != nil && b.Until.After(after.Last) {
		return &reconcile.WaitError{Reason: b.Reason, Message: b.Message, Unknown: b.Unknown, RequeueAfter: b.Until.Sub(after.Last)}
	}
	if err := r.Target.CheckRebootable(); err != nil {
		return err
	}
	if err := r.save(ctx, after); err != nil {
		return err
	}
	if counts, err := request(ctx); !counts {
		why, _ := reconcile.ConditionFor(reconcile.Result{}, err)
		next, _ := reconcile.ToControllerResult(reconcile.Result{}, err)
		before.Backoff = &backoff{why.Reason, why.Message, why.Status == metav1.ConditionUnknown, r.runner.Clock.Now().Add(max(next.RequeueAfter, minBackoff))}
		return errors.Join(err, r.save(ctx, before))
	}
	r.setStatus(after)
	return nil
}

func (r *Remediation) startCooldown(ctx context.Context, at time.Time) error {
	return client.IgnoreNotFound(Annotate(ctx, r.runner.Client, r.InfraMachine, infrav1.LastRemediatedAnnotation, at.UTC().Format(time.RFC3339)))
}

func (r *Remediation) rebooted(saved state, requeueAfter time.Duration) reconcile.Result {
	attempt := fmt.Sprintf("reboot %d of %d", saved.Count, r.Strategy.RetryLimit)
	if saved.ResetAfter == saved.Count {
		attempt = "the reset after " + attempt
	}
	return reconcile.InProgress(infrav1.RebootedReason, fmt.Sprintf("%s has %s to make the machine healthy", attempt, r.Strategy.Timeout.Duration), requeueAfter)
}

// bootID returns the boot that the kubelet last reported, which Cluster API copies to the Machine, or nothing.
func bootID(machine *clusterv1.Machine) string {
	if machine.Status.NodeInfo == nil {
		return ""
	}
	return machine.Status.NodeInfo.BootID
}
