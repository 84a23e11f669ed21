package admission

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
)

// +kubebuilder:webhook:path=/validate-infrastructure-cluster-x-k8s-io-v1beta1-hetznerbaremetalmachinetemplate,mutating=false,failurePolicy=fail,sideEffects=None,groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalmachinetemplates,verbs=create;update,versions=v1beta1,name=hetznerbaremetalmachinetemplate.werft-capi.github.io,admissionReviewVersions=v1

func setupBareMetal(mgr ctrl.Manager) error {
	return Register(mgr, &infrav1.HetznerBareMetalMachineTemplate{}, Rules[*infrav1.HetznerBareMetalMachineTemplate]{
		Kind: "HetznerBareMetalMachineTemplate", Always: checkBareMetalTemplate, Tolerated: reviewBareMetalTemplate, OnUpdate: checkBareMetalTemplateUpdate,
	})
}

var installImagePath = templateSpecPath.Child("installImage")

func checkBareMetalTemplate(template *infrav1.HetznerBareMetalMachineTemplate) field.ErrorList {
	if copied(template) {
		return nil
	}
	spec, _ := completed(template.Spec.Template.Spec)
	return bareMetalMistakes(spec)
}

func reviewBareMetalTemplate(template *infrav1.HetznerBareMetalMachineTemplate) field.ErrorList {
	spec, missing := completed(template.Spec.Template.Spec)
	if !copied(template) {
		return missing
	}
	return append(missing, bareMetalMistakes(spec)...) // A machine with a mistake still takes no host.
}

// completed fills in a valid image and layout where a spec has none, so that the rest can be checked, and tells
// what was missing. A ClusterClass may patch those in, and nothing marks its templates when they are created.
func completed(spec infrav1.HetznerBareMetalMachineSpec) (_ infrav1.HetznerBareMetalMachineSpec, missing field.ErrorList) {
	const where = ", here or in a patch of a ClusterClass"
	install := &spec.InstallImage
	if install.Image == (infrav1.Image{}) {
		missing = append(missing, field.Required(installImagePath.Child("image"), "set path, or url and name"+where))
		install.Image = infrav1.Image{Name: "Ubuntu-2404-noble-amd64-custom", URL: "https://images.invalid/node.tar.gz"}
	}
	if len(install.Partitions) == 0 && install.ImageURLCommand == "" {
		missing = append(missing, field.Required(installImagePath.Child("partitions"), "add one, such as {mount: /, fileSystem: ext4, size: all}"+where))
		install.Partitions = []infrav1.Partition{{Mount: "/", FileSystem: "ext4", Size: "all"}}
		install.LogicalVolumes, install.Subvolumes = nil, nil
	}
	return spec, missing
}

// bareMetalMistakes shows no value, since an image's URL may hold credentials.
func bareMetalMistakes(spec infrav1.HetznerBareMetalMachineSpec) (errs field.ErrorList) {
	if _, err := pool.Selector(spec.HostSelector); err != nil {
		errs = append(errs, field.Invalid(templateSpecPath.Child("hostSelector"), field.OmitValueType{}, err.Error()))
	}
	if err := installimage.Check(spec.InstallImage); err != nil {
		errs = append(errs, field.Invalid(installImagePath, field.OmitValueType{}, err.Error()))
	}
	if lacksSSHKey(spec.SSHSpec) {
		errs = append(errs, field.Required(templateSpecPath.Child("sshSpec", "secretRef"), "name a Secret with an SSH key pair"))
	}
	return errs
}

func lacksSSHKey(spec infrav1.SSHSpec) bool {
	return spec.SecretRef.Name == "" && !spec.NoSSHAfterInstallImage
}

// checkBareMetalTemplateUpdate allows what changes no install, and so needs no rollout: another spelling, adding a
// missing checksum, and correcting a field with which no host can be installed.
func checkBareMetalTemplateUpdate(ctx context.Context, before, after *infrav1.HetznerBareMetalMachineTemplate) field.ErrorList {
	allowed, spec := before.Spec.Template.Spec, after.Spec.Template.Spec
	if err := installimage.Check(allowed.InstallImage); err != nil && !errors.Is(err, installimage.ErrNoChecksum) {
		allowed.InstallImage = spec.InstallImage
	}
	if _, err := pool.Selector(allowed.HostSelector); err != nil {
		allowed.HostSelector = spec.HostSelector
	}
	if lacksSSHKey(allowed.SSHSpec) {
		allowed.SSHSpec = spec.SSHSpec
	}
	allowed.InstallImage, spec.InstallImage = installimage.Normalize(allowed.InstallImage), installimage.Normalize(spec.InstallImage)
	allowed.InstallImage.Image.Checksum = cmp.Or(allowed.InstallImage.Image.Checksum, spec.InstallImage.Image.Checksum)
	return ImmutableTemplate(ctx, after, allowed, spec)
}
