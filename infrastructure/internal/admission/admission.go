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
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/ownerid"
)

// +kubebuilder:webhook:path=/validate-infrastructure-cluster-x-k8s-io-v1beta1-hetznercluster,mutating=false,failurePolicy=fail,sideEffects=None,groups=infrastructure.cluster.x-k8s.io,resources=hetznerclusters,verbs=create;update,versions=v1beta1,name=hetznercluster.werft-capi.github.io,admissionReviewVersions=v1
// +kubebuilder:webhook:path=/validate-infrastructure-cluster-x-k8s-io-v1beta1-hcloudmachinetemplate,mutating=false,failurePolicy=fail,sideEffects=None,groups=infrastructure.cluster.x-k8s.io,resources=hcloudmachinetemplates,verbs=create;update,versions=v1beta1,name=hcloudmachinetemplate.werft-capi.github.io,admissionReviewVersions=v1

// Setup serves the webhooks.
func Setup(mgr ctrl.Manager) error {
	err := Register(mgr, &infrav1.HetznerCluster{}, Rules[*infrav1.HetznerCluster]{
		Kind: "HetznerCluster", Always: checkCluster, Tolerated: reviewCluster, OnUpdate: checkClusterUpdate,
	})
	if err != nil {
		return err
	}
	if err := setupBareMetal(mgr); err != nil {
		return err
	}
	return Register(mgr, &infrav1.HCloudMachineTemplate{}, Rules[*infrav1.HCloudMachineTemplate]{
		Kind: "HCloudMachineTemplate", Always: checkMachineTemplate, Tolerated: reviewMachineTemplate, OnUpdate: checkMachineTemplateUpdate,
	})
}

// Rules are the checks of one kind. Any may be nil.
type Rules[T client.Object] struct {
	Kind   string
	Always func(T) field.ErrorList
	// Tolerated finds likely mistakes that CAPH takes. They earn a warning at creation, so that its objects
	// can be moved, restored and cloned. An update may not add one.
	Tolerated func(T) field.ErrorList
	OnUpdate  func(ctx context.Context, before, after T) field.ErrorList
}

// Register serves a kind's rules.
func Register[T client.Object](mgr ctrl.Manager, kind T, rules Rules[T]) error {
	return ctrl.NewWebhookManagedBy(mgr, kind).WithValidator(rules).Complete()
}

// ValidateCreate implements admission.Validator.
func (r Rules[T]) ValidateCreate(_ context.Context, obj T) (admission.Warnings, error) {
	var warnings admission.Warnings
	for _, err := range run(r.Tolerated, obj) {
		warnings = append(warnings, err.Field+": "+err.Detail)
	}
	return warnings, r.invalid(obj, run(r.Always, obj))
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
	return append(run(r.Always, obj), run(r.Tolerated, obj)...)
}

func run[T client.Object](check func(T) field.ErrorList, obj T) field.ErrorList {
	if check == nil {
		return nil
	}
	return check(obj)
}

// copied reports whether an object that is being created comes from a move, a restore or a ClusterClass, none
// of which may break off for a value that may have worked.
func copied(obj client.Object) bool {
	return len(obj.GetOwnerReferences()) > 0 || obj.GetAnnotations()[infrav1.RecordAnnotation] != ""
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
	return field.ErrorList{field.Forbidden(templateSpecPath,
		"is immutable: create a template with a new name and point the MachineDeployment or control plane at it")}
}

var templateSpecPath = field.NewPath("spec", "template", "spec")

func checkMachineTemplate(template *infrav1.HCloudMachineTemplate) field.ErrorList {
	if errs := imageMistakes(template.Spec.Template.Spec); len(errs) > 0 && !imageTolerated(template) {
		return errs
	}
	text := template.Spec.Template.ObjectMeta.Annotations[infrav1.HCloudLabelsAnnotation]
	if _, err := labelling.Parse(text); err != nil {
		path := field.NewPath("spec", "template", "metadata", "annotations").Key(infrav1.HCloudLabelsAnnotation)
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	return nil
}

func reviewMachineTemplate(template *infrav1.HCloudMachineTemplate) field.ErrorList {
	if !imageTolerated(template) {
		return nil
	}
	return imageMistakes(template.Spec.Template.Spec)
}

// imageTolerated reports whether a template is a copy, or names no image. A ClusterClass may patch that in, and
// nothing marks its templates when they are created.
func imageTolerated(template *infrav1.HCloudMachineTemplate) bool {
	spec := template.Spec.Template.Spec
	return copied(template) || spec.ImageName == "" && spec.ImageURL == ""
}

// checkMachineTemplateUpdate lets an image be corrected from which no machine can be made.
func checkMachineTemplateUpdate(ctx context.Context, before, after *infrav1.HCloudMachineTemplate) field.ErrorList {
	allowed, spec := before.Spec.Template.Spec, after.Spec.Template.Spec
	if len(imageMistakes(allowed)) > 0 {
		allowed.ImageName, allowed.ImageURL, allowed.ImageURLCommand = spec.ImageName, spec.ImageURL, spec.ImageURLCommand
	}
	return ImmutableTemplate(ctx, after, allowed, spec)
}

func imageMistakes(spec infrav1.HCloudMachineSpec) field.ErrorList {
	switch {
	case spec.ImageName == "" && spec.ImageURL == "":
		return field.ErrorList{field.Required(templateSpecPath, "set exactly one of imageName and imageURL, here or in a patch of a ClusterClass")}
	case spec.ImageName != "" && spec.ImageURL != "":
		return field.ErrorList{field.Forbidden(templateSpecPath, "set exactly one of imageName and imageURL")}
	case (spec.ImageURL == "") != (spec.ImageURLCommand == ""):
		return field.ErrorList{field.Required(templateSpecPath.Child("imageURLCommand"), "belongs with imageURL: set both or neither")}
	default:
		return nil
	}
}

var (
	servicesPath   = specPath.Child("controlPlaneLoadBalancer", "extraServices")
	specPath       = field.NewPath("spec")
	allowEmptyPath = field.NewPath("metadata", "annotations").Key(infrav1.AllowEmptyEndpointAnnotation)
	ownerIDPath    = field.NewPath("metadata", "annotations").Key(infrav1.OwnerIDAnnotation)
)

func checkCluster(cluster *infrav1.HetznerCluster) (errs field.ErrorList) {
	spec := cluster.Spec
	allowEmpty, _ := annotation.Bool(cluster, infrav1.AllowEmptyEndpointAnnotation) // reviewCluster reports a value that cannot be read.
	if !allowEmpty && !annotations.IsExternallyManaged(cluster) {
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
	for i, service := range spec.ControlPlaneLoadBalancer.ExtraServices {
		if spec.ControlPlaneLoadBalancer.Enabled && service.Port() == 0 {
			errs = append(errs, field.Required(servicesPath.Index(i).Child("listenPort"), "is required for tcp: set the port that clients connect to"))
		}
	}
	if !copied(cluster) {
		errs = slices.Concat(errs, networkspec.Check(&spec), portConflicts(&spec))
	}
	return errs
}

// portConflicts finds the extra services that the load balancer would leave out.
func portConflicts(spec *infrav1.HetznerClusterSpec) (errs field.ErrorList) {
	services := spec.ControlPlaneLoadBalancer.ExtraServices
	for i, service := range services {
		switch port := service.Port(); {
		case port == 0 || !spec.ControlPlaneLoadBalancer.Enabled:
		case port == spec.APIPort():
			errs = append(errs, field.Invalid(servicesPath, port, "a service listens on the API server's port: choose another listenPort"))
		case slices.ContainsFunc(services[:i], func(earlier infrav1.ServiceSpec) bool { return earlier.Port() == port }):
			errs = append(errs, field.Invalid(servicesPath, port, "two services have the same listenPort: give each its own"))
		}
	}
	return errs
}

// reviewCluster finds values that have no effect, or that work only with a network that the user has labelled.
func reviewCluster(cluster *infrav1.HetznerCluster) (errs field.ErrorList) {
	spec := cluster.Spec
	if _, err := annotation.Bool(cluster, infrav1.AllowEmptyEndpointAnnotation); err != nil {
		errs = append(errs, field.Invalid(allowEmptyPath, field.OmitValueType{}, err.Error()))
	}
	if copied(cluster) {
		errs = slices.Concat(errs, networkspec.Check(&spec), portConflicts(&spec))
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
	errs = networkspec.CheckUpdate(before, after)
	record := record.Of(before)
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
