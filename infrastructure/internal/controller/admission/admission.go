// Package admission holds the checks that CEL in a CRD cannot make, since it sees neither annotations
// nor the request.
package admission

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/topology"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/internal/ownerid"
)

// +kubebuilder:webhook:path=/validate-infrastructure-cluster-x-k8s-io-v1beta1-hetznercluster,mutating=false,failurePolicy=fail,sideEffects=None,groups=infrastructure.cluster.x-k8s.io,resources=hetznerclusters,verbs=create;update,versions=v1beta1,name=hetznercluster.werft-capi.github.io,admissionReviewVersions=v1
// +kubebuilder:webhook:path=/validate-infrastructure-cluster-x-k8s-io-v1beta1-hcloudmachinetemplate,mutating=false,failurePolicy=fail,sideEffects=None,groups=infrastructure.cluster.x-k8s.io,resources=hcloudmachinetemplates,verbs=create;update,versions=v1beta1,name=hcloudmachinetemplate.werft-capi.github.io,admissionReviewVersions=v1

// Setup serves the webhooks.
func Setup(mgr ctrl.Manager) error {
	err := Register(mgr, &infrav1.HetznerCluster{}, Rules[*infrav1.HetznerCluster]{Kind: "HetznerCluster", Always: checkCluster, OnUpdate: checkClusterUpdate})
	if err != nil {
		return err
	}
	if err := setupBareMetal(mgr); err != nil {
		return err
	}
	return Register(mgr, &infrav1.HCloudMachineTemplate{}, Rules[*infrav1.HCloudMachineTemplate]{
		Kind: "HCloudMachineTemplate", Always: checkMachineTemplate,
		OnUpdate: func(ctx context.Context, before, after *infrav1.HCloudMachineTemplate) field.ErrorList {
			return ImmutableTemplate(ctx, after, before.Spec.Template.Spec, after.Spec.Template.Spec)
		},
	})
}

// Rules are the checks of one kind. Either may be nil.
type Rules[T client.Object] struct {
	Kind     string
	Always   func(T) field.ErrorList
	OnUpdate func(ctx context.Context, before, after T) field.ErrorList
}

// Register serves a kind's rules.
func Register[T client.Object](mgr ctrl.Manager, kind T, rules Rules[T]) error {
	return ctrl.NewWebhookManagedBy(mgr, kind).WithValidator(rules).Complete()
}

// ValidateCreate implements admission.Validator.
func (r Rules[T]) ValidateCreate(_ context.Context, obj T) (admission.Warnings, error) {
	return nil, r.invalid(obj, r.check(obj))
}

// ValidateUpdate implements admission.Validator. What was wrong before is let through, or such an object
// could never lose its finalizer.
func (r Rules[T]) ValidateUpdate(ctx context.Context, before, after T) (admission.Warnings, error) {
	known := r.check(before)
	errs := slices.DeleteFunc(r.check(after), func(err *field.Error) bool {
		return slices.ContainsFunc(known, func(old *field.Error) bool { return old.Error() == err.Error() })
	})
	if r.OnUpdate != nil {
		errs = append(errs, r.OnUpdate(ctx, before, after)...)
	}
	return nil, r.invalid(after, errs)
}

// ValidateDelete implements admission.Validator.
func (Rules[T]) ValidateDelete(context.Context, T) (admission.Warnings, error) { return nil, nil }

func (r Rules[T]) check(obj T) field.ErrorList {
	if r.Always == nil {
		return nil
	}
	return r.Always(obj)
}

func (r Rules[T]) invalid(obj T, errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(infrav1.GroupVersion.WithKind(r.Kind).GroupKind(), obj.GetName(), errs)
}

// ImmutableTemplate refuses a change to a machine template's spec, apart from the dry runs by which a
// ClusterClass finds out whether it needs a new template.
func ImmutableTemplate[S any](ctx context.Context, template client.Object, before, after S) field.ErrorList {
	if request, err := admission.RequestFromContext(ctx); equality.Semantic.DeepEqual(before, after) || (err == nil && topology.IsDryRunRequest(request, template)) {
		return nil
	}
	return field.ErrorList{field.Forbidden(field.NewPath("spec", "template", "spec"),
		"is immutable: create a template with a new name and point the MachineDeployment or control plane at it")}
}

func checkMachineTemplate(template *infrav1.HCloudMachineTemplate) field.ErrorList {
	text := template.Spec.Template.ObjectMeta.Annotations[infrav1.HCloudLabelsAnnotation]
	if _, err := labelling.Parse(text); err != nil {
		path := field.NewPath("spec", "template", "metadata", "annotations").Key(infrav1.HCloudLabelsAnnotation)
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	return nil
}

var (
	specPath       = field.NewPath("spec")
	allowEmptyPath = field.NewPath("metadata", "annotations").Key(infrav1.AllowEmptyEndpointAnnotation)
	ownerIDPath    = field.NewPath("metadata", "annotations").Key(infrav1.OwnerIDAnnotation)
)

func checkCluster(cluster *infrav1.HetznerCluster) (errs field.ErrorList) {
	spec := cluster.Spec
	allowEmpty, err := pass.Flag(cluster, infrav1.AllowEmptyEndpointAnnotation)
	if err != nil {
		errs = append(errs, field.Invalid(allowEmptyPath, field.OmitValueType{}, err.Error()))
	} else if !allowEmpty && !annotations.IsExternallyManaged(cluster) {
		if len(spec.ControlPlaneRegions) == 0 {
			errs = append(errs, field.Required(specPath.Child("controlPlaneRegions"), "list at least one location, such as fsn1"))
		}
		if !spec.ControlPlaneLoadBalancer.Enabled && !spec.ControlPlaneEndpoint.Complete() {
			errs = append(errs, field.Required(specPath.Child("controlPlaneEndpoint"), "set host and port, or set controlPlaneLoadBalancer.region to get a load balancer"))
		}
	}
	if text, set := cluster.Annotations[infrav1.OwnerIDAnnotation]; set {
		if _, ok := ownerid.Parse(text); !ok {
			errs = append(errs, field.Invalid(ownerIDPath, text, "is not 8 to 63 letters and digits: remove it to get a random ID, or for a takeover copy the ID from the condition ProjectReady"))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(spec.HCloudLabels)) {
		if err := labelling.Check(key, spec.HCloudLabels[key]); err != nil {
			errs = append(errs, field.Invalid(specPath.Child("hcloudLabels").Key(key), spec.HCloudLabels[key], err.Error()))
		}
	}
	for i, group := range spec.HCloudPlacementGroups {
		if slices.ContainsFunc(spec.HCloudPlacementGroups[:i], func(g infrav1.PlacementGroupSpec) bool { return g.Name == group.Name }) {
			errs = append(errs, field.Invalid(specPath.Child("hcloudPlacementGroups").Index(i).Child("name"), group.Name, "is listed twice: remove or rename one"))
		}
	}
	return errs
}

// checkClusterUpdate lets the names of existing resources be corrected until they are in use.
func checkClusterUpdate(_ context.Context, before, after *infrav1.HetznerCluster) (errs field.ErrorList) {
	const inUse = "cannot change once it is in use: create a new cluster"
	record := pass.RecordOf(before)
	if ownerID, ok := ownerid.Parse(after.Annotations[infrav1.OwnerIDAnnotation]); ok && record.TokenDigest != "" && ownerID != record.OwnerID {
		errs = append(errs, field.Forbidden(ownerIDPath, "the cluster has resources under the ID "+record.OwnerID+": keep that"))
	}
	if before.Status.Network.ID != 0 && before.Spec.HCloudNetwork.Name != after.Spec.HCloudNetwork.Name {
		errs = append(errs, field.Forbidden(specPath.Child("hcloudNetwork", "name"), inUse))
	}
	if before.Status.ControlPlaneLoadBalancer != nil && before.Spec.ControlPlaneLoadBalancer.Name != after.Spec.ControlPlaneLoadBalancer.Name {
		errs = append(errs, field.Forbidden(specPath.Child("controlPlaneLoadBalancer", "name"), inUse))
	}
	// The Cluster has copied the endpoint, and every kubeconfig and kubelet has it from there.
	if before.Status.Initialization.Done() && after.Spec.ControlPlaneLoadBalancer.Enabled && before.Spec.APIPort() != after.Spec.APIPort() {
		errs = append(errs, field.Forbidden(specPath.Child("controlPlaneEndpoint", "port"), inUse))
	}
	return errs
}
