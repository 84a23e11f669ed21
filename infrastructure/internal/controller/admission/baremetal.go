package admission

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
)

// +kubebuilder:webhook:path=/validate-infrastructure-cluster-x-k8s-io-v1beta1-hetznerbaremetalmachinetemplate,mutating=false,failurePolicy=fail,sideEffects=None,groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalmachinetemplates,verbs=create;update,versions=v1beta1,name=hetznerbaremetalmachinetemplate.werft-capi.github.io,admissionReviewVersions=v1

func setupBareMetal(mgr ctrl.Manager) error {
	return Register(mgr, &infrav1.HetznerBareMetalMachineTemplate{}, Rules[*infrav1.HetznerBareMetalMachineTemplate]{
		Kind: "HetznerBareMetalMachineTemplate", Always: checkBareMetalTemplate, OnUpdate: checkBareMetalTemplateUpdate,
	})
}

// checkBareMetalTemplate shows no value, since an image's URL may hold credentials.
func checkBareMetalTemplate(template *infrav1.HetznerBareMetalMachineTemplate) (errs field.ErrorList) {
	spec, path := template.Spec.Template.Spec, field.NewPath("spec", "template", "spec")
	if _, err := pool.Selector(spec.HostSelector); err != nil {
		errs = append(errs, field.Invalid(path.Child("hostSelector"), field.OmitValueType{}, err.Error()))
	}
	// A template that is created with owners comes from clusterctl move or a ClusterClass, which must not break
	// off. A host still refuses to install it.
	stored := len(template.OwnerReferences) > 0
	if err := installimage.Check(spec.InstallImage); err != nil && (!stored || !errors.Is(err, installimage.ErrNoChecksum)) {
		errs = append(errs, field.Invalid(path.Child("installImage"), field.OmitValueType{}, err.Error()))
	}
	if spec.SSHSpec.SecretRef.Name == "" && !spec.SSHSpec.NoSSHAfterInstallImage {
		errs = append(errs, field.Required(path.Child("sshSpec", "secretRef"), "name a Secret with an SSH key pair"))
	}
	return errs
}

// checkBareMetalTemplateUpdate lets a missing checksum be added, which changes no image and so needs no rollout.
func checkBareMetalTemplateUpdate(ctx context.Context, before, after *infrav1.HetznerBareMetalMachineTemplate) field.ErrorList {
	allowed, spec := before.Spec.Template.Spec, after.Spec.Template.Spec
	allowed.InstallImage.Image.Checksum = cmp.Or(allowed.InstallImage.Image.Checksum, spec.InstallImage.Image.Checksum)
	return ImmutableTemplate(ctx, after, allowed, spec)
}
