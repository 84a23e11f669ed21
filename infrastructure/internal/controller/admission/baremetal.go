package admission

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
)

// +kubebuilder:webhook:path=/validate-infrastructure-cluster-x-k8s-io-v1beta1-hetznerbaremetalmachinetemplate,mutating=false,failurePolicy=fail,sideEffects=None,groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalmachinetemplates,verbs=create;update,versions=v1beta1,name=hetznerbaremetalmachinetemplate.werft-capi.github.io,admissionReviewVersions=v1

func setupBareMetal(mgr ctrl.Manager) error {
	return Register(mgr, &infrav1.HetznerBareMetalMachineTemplate{}, Rules[*infrav1.HetznerBareMetalMachineTemplate]{
		Kind: "HetznerBareMetalMachineTemplate", Always: checkBareMetalTemplate, Tolerated: reviewBareMetalTemplate, OnUpdate: checkBareMetalTemplateUpdate,
	})
}

func checkBareMetalTemplate(template *infrav1.HetznerBareMetalMachineTemplate) field.ErrorList {
	if tolerable(template) {
		return nil
	}
	return bareMetalMistakes(template.Spec.Template.Spec)
}

func reviewBareMetalTemplate(template *infrav1.HetznerBareMetalMachineTemplate) field.ErrorList {
	if !tolerable(template) {
		return nil
	}
	return bareMetalMistakes(template.Spec.Template.Spec)
}

// tolerable reports whether a template is a copy, or leaves its image or its partitions to a ClusterClass. A
// machine with a mistake still takes no host.
func tolerable(template *infrav1.HetznerBareMetalMachineTemplate) bool {
	install := template.Spec.Template.Spec.InstallImage
	return copied(template) || install.Image == (infrav1.Image{}) || len(install.Partitions) == 0 && install.ImageURLCommand == ""
}

// bareMetalMistakes shows no value, since an image's URL may hold credentials.
func bareMetalMistakes(spec infrav1.HetznerBareMetalMachineSpec) (errs field.ErrorList) {
	if _, err := pool.Selector(spec.HostSelector); err != nil {
		errs = append(errs, field.Invalid(templateSpecPath.Child("hostSelector"), field.OmitValueType{}, err.Error()))
	}
	if err := installimage.Check(spec.InstallImage); err != nil {
		errs = append(errs, field.Invalid(templateSpecPath.Child("installImage"), field.OmitValueType{}, err.Error()))
	}
	if spec.SSHSpec.SecretRef.Name == "" && !spec.SSHSpec.NoSSHAfterInstallImage {
		errs = append(errs, field.Required(templateSpecPath.Child("sshSpec", "secretRef"), "name a Secret with an SSH key pair"))
	}
	return errs
}

// checkBareMetalTemplateUpdate allows what changes no install, and so needs no rollout: another spelling, and
// adding a missing checksum.
func checkBareMetalTemplateUpdate(ctx context.Context, before, after *infrav1.HetznerBareMetalMachineTemplate) field.ErrorList {
	allowed, spec := before.Spec.Template.Spec, after.Spec.Template.Spec
	allowed.InstallImage, spec.InstallImage = installimage.Normalize(allowed.InstallImage), installimage.Normalize(spec.InstallImage)
	allowed.InstallImage.Image.Checksum = cmp.Or(allowed.InstallImage.Image.Checksum, spec.InstallImage.Image.Checksum)
	return ImmutableTemplate(ctx, after, allowed, spec)
}
