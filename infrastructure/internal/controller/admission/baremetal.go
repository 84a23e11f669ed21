package admission

import (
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
		Kind: "HetznerBareMetalMachineTemplate", Always: checkBareMetalTemplate,
		OnUpdate: func(ctx context.Context, before, after *infrav1.HetznerBareMetalMachineTemplate) field.ErrorList {
			return ImmutableTemplate(ctx, after, before.Spec.Template.Spec, after.Spec.Template.Spec)
		},
	})
}

// checkBareMetalTemplate shows no value, since an image's URL may hold credentials.
func checkBareMetalTemplate(template *infrav1.HetznerBareMetalMachineTemplate) (errs field.ErrorList) {
	spec, path := template.Spec.Template.Spec, field.NewPath("spec", "template", "spec")
	if _, err := pool.Selector(spec.HostSelector); err != nil {
		errs = append(errs, field.Invalid(path.Child("hostSelector"), field.OmitValueType{}, err.Error()))
	}
	if err := installimage.Check(spec.InstallImage); err != nil {
		errs = append(errs, field.Invalid(path.Child("installImage"), field.OmitValueType{}, err.Error()))
	}
	if spec.SSHSpec.SecretRef.Name == "" && !spec.SSHSpec.NoSSHAfterInstallImage {
		errs = append(errs, field.Required(path.Child("sshSpec", "secretRef"), "name a Secret with an SSH key pair"))
	}
	return errs
}
