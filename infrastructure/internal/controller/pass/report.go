package pass

import (
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/werft-capi/werft/internal/hold"
)

// Report sets a condition from the outcome of a step, and hands the outcome on.
func Report(obj Object, conditionType string, outcome error) error {
	condition, brief := describe(outcome)
	if brief {
		// A wait of moments says nothing against what held before.
		if conditions.IsTrue(obj, conditionType) {
			condition, _ = describe(nil)
		} else if errors.Is(outcome, errOutdated) {
			return outcome
		}
	}
	condition.Type = conditionType
	conditions.Set(obj, condition)
	return outcome
}

// ReportDeleting sets Deleting and Ready from what a deletion waits for, and hands the outcome on.
func ReportDeleting(obj Object, outcome error) error {
	if outcome == nil || errors.Is(outcome, errOutdated) {
		return outcome
	}
	why, _ := describe(outcome)
	conditions.Set(obj, metav1.Condition{Type: clusterv1.DeletingCondition, Status: metav1.ConditionTrue, Reason: why.Reason, Message: why.Message})
	conditions.Set(obj, metav1.Condition{Type: clusterv1.ReadyCondition, Status: metav1.ConditionFalse, Reason: clusterv1.DeletingReason, Message: why.Message})
	return outcome
}

// Summarize sets Ready from those of the conditions that the object has. The first one that is not
// true lends its reason.
func Summarize(obj Object, conditionTypes ...string) error {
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

// describe words an outcome as a condition without a type. brief tells that it is only brief waits.
func describe(outcome error) (condition metav1.Condition, brief bool) {
	holds, failure := hold.Split(outcome)
	if failure != nil {
		return metav1.Condition{Status: metav1.ConditionUnknown, Reason: clusterv1.InternalErrorReason, Message: "see the manager's log"}, false
	}
	holds = slices.DeleteFunc(holds, func(h *hold.Hold) bool { return h.Reason == "" })
	if len(holds) == 0 {
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: clusterv1.ReadyReason}, false
	}
	brief = !slices.ContainsFunc(holds, func(h *hold.Hold) bool { return !h.Brief })
	holds = slices.DeleteFunc(holds, func(h *hold.Hold) bool { return h.Brief != brief })

	var messages []string
	for _, h := range holds {
		if !slices.Contains(messages, h.Message) {
			messages = append(messages, h.Message)
		}
	}
	condition = metav1.Condition{Status: metav1.ConditionFalse, Reason: holds[0].Reason, Message: clip(strings.Join(messages, "; "), 4096)}
	if holds[0].Unknown {
		condition.Status = metav1.ConditionUnknown
	}
	return condition, brief
}

func clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size-3], "") + "..."
}
