package controller

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/internal/reconcile"
)

// A failure is ignored, since an object without the finalizer only starts later.
// +kubebuilder:webhook:path=/add-creation-finalizer,mutating=true,failurePolicy=ignore,sideEffects=None,groups=addons.cluster.x-k8s.io,resources=headscales;headscaleusers;headscalepreauthkeys;clustermeshes;clustermeshmembers;clustermeshnetworkpolicies,verbs=create,versions=v1alpha1,name=mesh-finalizer.werft-capi.github.io,admissionReviewVersions=v1

// SetupWebhook serves the webhook that gives new objects their reconcile.CreationFinalizer. It leaves out the
// objects of other shards, since no manager may be there to remove it.
func SetupWebhook(mgr ctrl.Manager, common manager.Options) {
	shard := reconcile.Runner{WatchFilter: common.WatchFilter}
	add := func(_ context.Context, request admission.Request) admission.Response {
		obj := &metav1.PartialObjectMetadata{}
		malformed := json.Unmarshal(request.Object.Raw, obj) != nil // Validation comes later, and words errors better.
		if malformed || !shard.InShard(obj) || (common.Namespace != "" && request.Namespace != common.Namespace) ||
			controllerutil.ContainsFinalizer(obj, meshv1.Finalizer) {
			return admission.Allowed("")
		}
		return runner.CreationFinalizer.Admit(obj)
	}
	mgr.GetWebhookServer().Register("/add-creation-finalizer", &admission.Webhook{Handler: admission.HandlerFunc(add)})
}
