package admission

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

func TestBareMetalTemplateMistakesAreNamedWithoutTheURL(t *testing.T) {
	var template infrav1.HetznerBareMetalMachineTemplate
	spec := &template.Spec.Template.Spec
	spec.SSHSpec.SecretRef.Name = "robot-ssh"
	spec.InstallImage = infrav1.InstallImage{
		Image:      infrav1.Image{Name: "Ubuntu-2404-noble-amd64-custom", URL: "https://me:hunter2@images.invalid/node.tgz"},
		Partitions: []infrav1.Partition{{Mount: "/", FileSystem: "ext4", Size: "all"}},
	}
	errs, _ := checkBareMetalTemplate(&template)
	require.Empty(t, errs)

	spec.InstallImage.Image.URL += ".qcow2"
	spec.HostSelector.MatchLabels = map[string]string{"pool": "not a label"}
	spec.SSHSpec = infrav1.SSHSpec{}
	errs, _ = checkBareMetalTemplate(&template)
	message := errs.ToAggregate().Error()
	for _, want := range []string{"spec.template.spec.hostSelector", "image.url: must end in", "sshSpec.secretRef"} {
		assert.Contains(t, message, want)
	}
	assert.NotContains(t, message, "hunter2")
}

func TestOnlyANewTemplateIsRefusedForPlainHTTP(t *testing.T) {
	rules := bareMetalTemplateValidator
	template := &infrav1.HetznerBareMetalMachineTemplate{}
	template.Spec.Template.Spec.SSHSpec.SecretRef.Name = "robot-ssh"
	template.Spec.Template.Spec.InstallImage = infrav1.InstallImage{
		Image:      infrav1.Image{Name: "Ubuntu-2404-noble-amd64-custom", URL: "http://images.invalid/node.tgz"},
		Partitions: []infrav1.Partition{{Mount: "/", FileSystem: "ext4", Size: "all"}},
	}
	_, err := rules.ValidateCreate(t.Context(), template)
	assert.ErrorContains(t, err, "image.checksum")
	_, err = rules.ValidateUpdate(t.Context(), template, template)
	assert.NoError(t, err)

	moved := template.DeepCopy()
	moved.OwnerReferences = []metav1.OwnerReference{{Kind: "Cluster", Name: "demo"}}
	_, err = rules.ValidateCreate(t.Context(), moved)
	assert.NoError(t, err)

	corrected := template.DeepCopy()
	corrected.Spec.Template.Spec.InstallImage.Image.Checksum = strings.Repeat("0", 64)
	_, err = rules.ValidateUpdate(t.Context(), template, corrected)
	assert.NoError(t, err)
	_, err = rules.ValidateUpdate(t.Context(), corrected, template)
	assert.ErrorContains(t, err, "immutable")
}
