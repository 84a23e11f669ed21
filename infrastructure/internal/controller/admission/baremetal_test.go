package admission

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	require.Empty(t, checkBareMetalTemplate(&template))

	spec.InstallImage.Image.URL += ".qcow2"
	spec.HostSelector.MatchLabels = map[string]string{"pool": "not a label"}
	spec.SSHSpec = infrav1.SSHSpec{}
	message := checkBareMetalTemplate(&template).ToAggregate().Error()
	for _, want := range []string{"spec.template.spec.hostSelector", "image.url: must end in", "sshSpec.secretRef"} {
		assert.Contains(t, message, want)
	}
	assert.NotContains(t, message, "hunter2")
}
