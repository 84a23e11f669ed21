package admission

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// A failure is ignored, since an object without the finalizer only starts later.
// +kubebuilder:webhook:path=/add-creation-finalizer,mutating=true,failurePolicy=ignore,sideEffects=None,groups=infrastructure.cluster.x-k8s.io,resources=hetznerclusters;hcloudmachines;hetznerbaremetalmachines,verbs=create,versions=v1beta1,name=finalizer.werft-capi.github.io,admissionReviewVersions=v1

// finalizerAdder is the webhook that adds infrav1.CreationFinalizer.
type finalizerAdder struct {
	client  client.Client
	decoder runtime.Decoder
}

// Handle implements admission.Handler. It never refuses.
func (a finalizerAdder) Handle(ctx context.Context, request admission.Request) admission.Response {
	decoded, _ := runtime.Decode(a.decoder, request.Object.Raw) // The schema's validation comes later, and words errors better.
	obj, ok := decoded.(client.Object)
	if !ok || !a.needsFinalizer(ctx, obj) {
		return admission.Allowed("")
	}
	return record.CreationFinalizer.Admit(obj)
}

func (a finalizerAdder) needsFinalizer(ctx context.Context, obj client.Object) bool {
	_, isCluster := obj.(*infrav1.HetznerCluster)
	if runner.HasFinalizer(obj) || (isCluster && annotations.IsExternallyManaged(obj)) {
		return false
	}
	// The cache has another error for a namespace outside --namespace, where nothing might remove the finalizer.
	if err := a.client.Get(ctx, client.ObjectKeyFromObject(obj), reconcile.Copy(obj)); !apierrors.IsNotFound(err) {
		return false
	}
	// No watch filter applies: one webhook serves all shards.
	selected, _ := runner.Runner{Runner: reconcile.Runner{Client: a.client}}.Selects(ctx, obj)
	return selected
}
