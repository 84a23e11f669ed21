package frame

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/internal/reconcile"
)

// maxMessage keeps a message that quotes the server within what an event may hold.
const maxMessage = 1000

// unobserved are the reasons that say nothing of the object itself.
var unobserved = []string{meshv1.UnreachableReason, meshv1.ClusterUnreachableReason, meshv1.InternalErrorReason, meshv1.MovingReason}

// saveStatus writes obj's status, but of its conditions only those owned. Cluster API's patch helper would write
// the conditions first, and so show Ready beside a status that lacks what was made.
func (e Env) saveStatus(ctx context.Context, obj Object, owned []string) error {
	return e.updateStatus(ctx, obj, func(live Object) Object {
		for _, condition := range live.GetConditions() {
			if !slices.Contains(owned, condition.Type) {
				meta.SetStatusCondition(&obj.Common().Conditions, condition)
			}
		}
		// The API server ignores the rest of the object, except in managedFields: an annotation that obj lacks
		// would lose its owner there, and the next server-side apply could remove it.
		reflect.ValueOf(live).Elem().FieldByName("Status").Set(reflect.ValueOf(obj).Elem().FieldByName("Status"))
		return live
	})
}

// ReportOn sets and saves one condition of an object that another reconciler, or none, looks after.
func (e Env) ReportOn(ctx context.Context, obj Object, conditionType string, outcome error) error {
	before := obj.DeepCopyObject()
	Report(obj, conditionType, outcome)
	if equality.Semantic.DeepEqual(before, obj) {
		return nil
	}
	return e.updateStatus(ctx, obj, func(live Object) Object {
		status := live.Common()
		meta.SetStatusCondition(&status.Conditions, *conditions.Get(obj, conditionType))
		if conditionType == meshv1.ReadyCondition {
			status.ObservedGeneration = obj.GetGeneration()
		}
		return live
	})
}

// updateStatus writes what merge makes of the server's copy of obj, unless obj is gone.
func (e Env) updateStatus(ctx context.Context, obj Object, merge func(live Object) Object) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, _ := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(Object)
		if err := e.Client.Get(ctx, client.ObjectKeyFromObject(obj), live); err != nil || live.GetUID() != obj.GetUID() {
			return err
		}
		return e.Client.Status().Update(ctx, merge(live))
	}))
}

// reportReady sets the Ready condition, and records an event when its reason changes.
func (e Env) reportReady(obj Object, err error) {
	before := conditions.GetReason(obj, meshv1.ReadyCondition)
	Report(obj, meshv1.ReadyCondition, err)
	ready := conditions.Get(obj, meshv1.ReadyCondition)
	switch {
	case ready.Reason == before:
	case err == nil:
		e.Recorder.Eventf(obj, nil, corev1.EventTypeNormal, ready.Reason, "Reconcile", "Ready")
	default:
		e.Recorder.Eventf(obj, nil, corev1.EventTypeWarning, ready.Reason, "Reconcile", "%s", ready.Message)
	}
}

// Report sets a condition from the outcome of a step.
func Report(obj Object, conditionType string, err error) {
	condition := metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: conditionType}
	if err != nil {
		p, ok := errors.AsType[*reconcile.WaitError](access.Explain(err))
		if !ok {
			p = &reconcile.WaitError{Reason: meshv1.InternalErrorReason, Message: err.Error()}
		}
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, p.Reason, p.Message
		if len(p.Message) > maxMessage {
			condition.Message = strings.ToValidUTF8(p.Message[:maxMessage], "") + "..."
		}
		if slices.Contains(unobserved, p.Reason) {
			condition.Status = metav1.ConditionUnknown
		}
	}
	conditions.Set(obj, condition)
	if conditionType == meshv1.ReadyCondition {
		// kstatus ignores the generation in a condition.
		obj.Common().ObservedGeneration = obj.GetGeneration()
	}
}

// Names lists a few of many names, in order, for a message.
func Names(names []string) string {
	const shown = 5
	sorted := slices.Sorted(slices.Values(names))
	if len(sorted) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(sorted[:shown], ", "), len(sorted)-shown)
	}
	return strings.Join(sorted, ", ")
}
