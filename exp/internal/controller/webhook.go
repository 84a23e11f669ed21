package controller

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
	"github.com/werft-capi/werft/internal/manager"
)

// A failure is ignored, since an object without the finalizer only starts later.
// +kubebuilder:webhook:path=/add-creation-finalizer,mutating=true,failurePolicy=ignore,sideEffects=None,groups=addons.cluster.x-k8s.io,resources=headscales;headscaleusers;headscalepreauthkeys;clustermeshes;clustermeshmembers;clustermeshnetworkpolicies,verbs=create,versions=v1alpha1,name=mesh-finalizer.werft-capi.github.io,admissionReviewVersions=v1

// SetupWebhook serves the webhook that gives new objects meshv1.CreationFinalizer. The package frame says why they
// need it. It leaves out the objects of other shards, since no manager may be there to remove it.
func SetupWebhook(mgr ctrl.Manager, common manager.Options) {
	shard := frame.Env{WatchFilter: common.WatchFilter}
	add := func(_ context.Context, request admission.Request) admission.Response {
		obj := &metav1.PartialObjectMetadata{}
		malformed := json.Unmarshal(request.Object.Raw, obj) != nil // Validation comes later, and words errors better.
		if malformed || !shard.Handles(obj) || (common.Namespace != "" && request.Namespace != common.Namespace) ||
			controllerutil.ContainsFinalizer(obj, meshv1.Finalizer) || !controllerutil.AddFinalizer(obj, meshv1.CreationFinalizer) {
			return admission.Allowed("")
		}
		return admission.Patched("", webhook.JSONPatchOp{Operation: "add", Path: "/metadata/finalizers", Value: obj.Finalizers})
	}
	mgr.GetWebhookServer().Register("/add-creation-finalizer", &admission.Webhook{Handler: admission.HandlerFunc(add)})
}
