package reconcile

import (
	"context"
	"time"

	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const (
	// FinalizerAddedAnnotation is the time at which an object that missed the webhook got its CreationFinalizer.
	FinalizerAddedAnnotation = "werft-capi.github.io/finalizer-added"
	// WaitingForFinalizerReason says that a deletion which began before that time could still remove the object.
	WaitingForFinalizerReason = "WaitingForFinalizer"
	// DefaultDeleteTimeout is the API server's default request timeout.
	DefaultDeleteTimeout = time.Minute
)

// CreationFinalizer names a finalizer that an object has from its creation until work on it begins.
//
// The API server reads an object once to decide whether a deletion has to wait for finalizers (Store.Delete in
// k8s.io/apiserver). If it saw none, it removes the object even if one has been added since, and neither a patch's
// optimistic lock nor a later read shows such a deletion. So nothing is created for an object until no deletion
// can have seen it without a finalizer.
type CreationFinalizer string

// Admit returns the admission response that adds the finalizer to a new object.
func (f CreationFinalizer) Admit(obj client.Object) admission.Response {
	if !controllerutil.AddFinalizer(obj, string(f)) {
		return admission.Allowed("")
	}
	return admission.Patched("", webhook.JSONPatchOp{Operation: "add", Path: "/metadata/finalizers", Value: obj.GetFinalizers()})
}

// Await returns nil once work on obj may begin. An object that has missed the webhook gets the finalizer here, and
// then waits for deleteTimeout, the longest that the API server works on a request.
func (f CreationFinalizer) Await(ctx context.Context, r Runner, obj client.Object, deleteTimeout time.Duration) error {
	err := Patch(ctx, r.Client, obj, func(obj client.Object) {
		if controllerutil.AddFinalizer(obj, string(f)) {
			annotations.AddAnnotations(obj, map[string]string{FinalizerAddedAnnotation: r.Clock.Now().UTC().Format(time.RFC3339Nano)})
		}
	})
	if err != nil {
		return err
	}
	added, _ := time.Parse(time.RFC3339Nano, obj.GetAnnotations()[FinalizerAddedAnnotation]) // Zero after the webhook.
	if left := added.Add(deleteTimeout).Sub(r.Clock.Now()); left > 0 {
		return &WaitError{
			Reason: WaitingForFinalizerReason, RequeueAfter: left, Transient: true,
			Message: "the provider's webhook did not give this object a finalizer at its creation, so work begins up to a minute later",
		}
	}
	return nil
}

// Remove takes the finalizer off obj. It is an edit for Patch.
func (f CreationFinalizer) Remove(obj client.Object) {
	controllerutil.RemoveFinalizer(obj, string(f))
	delete(obj.GetAnnotations(), FinalizerAddedAnnotation)
}
