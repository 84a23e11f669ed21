package host

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/internal/reconcile"
)

// report sets the conditions from the result of a step, and hands it on.
func (v *visit) report(result error) error {
	if v.record.Claim == nil || v.wiping() {
		conditions.Delete(v.host, infrav1.SSHKeyCurrentCondition)
	}
	if v.record.State == infrav1.HostProvisioned {
		v.host.Status.LastFailure = nil
	}
	if !v.host.DeletionTimestamp.IsZero() {
		return pass.ReportDeleting(v.host, result)
	}
	result = pass.Report(v.host, clusterv1.ReadyCondition, result)
	if conditions.IsTrue(v.host, clusterv1.ReadyCondition) {
		v.setCondition(clusterv1.ReadyCondition, true, string(v.record.State), "")
	}
	return result
}

func (v *visit) setCondition(conditionType string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	conditions.Set(v.host, metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: message})
}

// isPassing reports whether Robot failed in a way that the next request may not. That includes a 404.
func isPassing(err error) bool {
	refusal, refused := errors.AsType[*robot.APIError](err)
	_, unanswered := errors.AsType[*url.Error](err)
	return unanswered || refused && (refusal.Status == http.StatusNotFound || refusal.Status >= http.StatusInternalServerError)
}

// explain turns Robot's errors into holds, and leaves others alone. Retries are far apart, since they draw
// on a budget that all hosts share.
func (v *visit) explain(err error) error {
	if login, ok := errors.AsType[*robot.LoginError](err); ok {
		fix := "put a webservice user's into Secret " + v.record.Claim.Credentials.Robot.Name + ". Unchanged, they are tried again after an hour"
		if login.Untried {
			fix = "these credentials are tried within ten minutes"
		}
		return reconcile.Waitf(infrav1.RobotLoginRejectedReason, "%v: %s", login, fix).RetryAfter(max(login.Until.Sub(v.Clock.Now()), v.Poll))
	}
	if budget, ok := errors.AsType[*robot.BudgetError](err); ok {
		return reconcile.Waitf(infrav1.WaitingForBudgetReason, "%v: work goes on once it allows", budget).RetryAfter(max(budget.Until.Sub(v.Clock.Now()), v.Poll))
	}
	refusal, refused := errors.AsType[*robot.APIError](err)
	_, unanswered := errors.AsType[*url.Error](err)
	switch {
	case refused && refusal.Code == "SERVER_NOT_FOUND":
		return reconcile.Waitf(infrav1.ServerNotFoundReason, "Robot does not show server %d to this user: check spec.serverID and the credentials",
			v.host.Spec.ServerID).RetryAfter(10 * v.slowPoll())
	case refused && refusal.Status < http.StatusInternalServerError:
		return reconcile.Waitf(infrav1.RequestRefusedReason, "%v", err).RetryAfter(10 * v.slowPoll())
	case refused:
		return reconcile.Waitf(infrav1.HetznerUnreachableReason, "%v", err).RetryAfter(3 * v.slowPoll())
	case unanswered && !errors.Is(err, context.Canceled):
		return reconcile.Waitf(infrav1.HetznerUnreachableReason, "Robot does not answer: check that the manager can reach it").RetryAfter(v.slowPoll())
	default:
		return err
	}
}
