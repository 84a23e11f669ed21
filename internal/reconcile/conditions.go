package reconcile

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
)

// maxMessage is the longest message of a condition, in bytes.
const maxMessage = 4096

// SetCondition sets a condition from what a step has returned. A step that worked with a stale object leaves it as
// it is, generation included.
func SetCondition(obj Object, conditionType string, result Result, err error) {
	if IsStale(err) {
		return
	}
	condition, transient := ConditionFor(result, err)
	if transient && conditions.IsTrue(obj, conditionType) {
		condition, _ = ConditionFor(Result{}, nil)
	}
	condition.Type = conditionType
	conditions.Set(obj, condition)
}

// WithCondition returns a Step that runs step and sets a condition from what it returns.
func WithCondition(obj Object, conditionType string, step Step) Step {
	return func(ctx context.Context) (Result, error) {
		result, err := step(ctx)
		SetCondition(obj, conditionType, result, err)
		return result, err
	}
}

// WithDeleting returns a Step that runs a deletion, and shows what it waits for in Deleting and Ready.
func WithDeleting(obj Object, step Step) Step {
	return func(ctx context.Context) (Result, error) {
		result, err := step(ctx)
		if why, _ := ConditionFor(result, err); why.Status != metav1.ConditionTrue && !IsStale(err) {
			conditions.Set(obj, metav1.Condition{Type: clusterv1.DeletingCondition, Status: metav1.ConditionTrue, Reason: why.Reason, Message: why.Message})
			conditions.Set(obj, metav1.Condition{Type: clusterv1.ReadyCondition, Status: metav1.ConditionFalse, Reason: clusterv1.DeletingReason, Message: why.Message})
		}
		return result, err
	}
}

// SetReady sets Ready from those of the conditions that obj has. The first that is not true gives the reason.
func SetReady(obj Object, conditionTypes ...string) error {
	if !slices.ContainsFunc(conditionTypes, func(t string) bool { return conditions.Has(obj, t) }) {
		return nil
	}
	reason := func(issues, unknowns, _ []conditions.ConditionWithOwnerInfo) string {
		if open := slices.Concat(issues, unknowns); len(open) > 0 {
			return open[0].Reason
		}
		return clusterv1.ReadyReason
	}
	return conditions.SetSummaryCondition(obj, obj, clusterv1.ReadyCondition,
		conditions.ForConditionTypes(conditionTypes),
		conditions.IgnoreTypesIfMissing(conditionTypes),
		conditions.CustomMergeStrategy{MergeStrategy: conditions.DefaultMergeStrategy(conditions.ComputeReasonFunc(reason))})
}

// ConditionFor returns a condition, without a type, for what a step has returned. A failure hides waits, and a
// lasting wait hides transient ones. The text of a failure is left to the log, since it may change with each try.
func ConditionFor(result Result, err error) (condition metav1.Condition, transient bool) {
	waits, failure := Split(err)
	if failure != nil {
		return metav1.Condition{Status: metav1.ConditionUnknown, Reason: clusterv1.InternalErrorReason, Message: "see the manager's log"}, false
	}
	for _, work := range result.Pending {
		waits = append(waits, &WaitError{Reason: work.Reason, Message: work.Message, Transient: work.Transient})
	}
	if len(waits) == 0 {
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: clusterv1.ReadyReason}, false
	}
	transient = !slices.ContainsFunc(waits, func(wait *WaitError) bool { return !wait.Transient })
	waits = slices.DeleteFunc(waits, func(wait *WaitError) bool { return wait.Transient != transient })

	var messages []string
	for _, wait := range waits {
		if !slices.Contains(messages, wait.Message) {
			messages = append(messages, wait.Message)
		}
	}
	condition = metav1.Condition{Status: metav1.ConditionFalse, Reason: waits[0].Reason, Message: truncate(strings.Join(messages, "; "), maxMessage)}
	if waits[0].Unknown {
		condition.Status = metav1.ConditionUnknown
	}
	return condition, transient
}

func truncate(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size-3], "") + "..."
}
