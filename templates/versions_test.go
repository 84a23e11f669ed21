package templates_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/version"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/werft-capi/werft/hack/toolchain"
)

func TestTheDefaultVersionAndTheManualFollowTheSupportedRange(t *testing.T) {
	assert.Contains(t, string(readFile(t, defaultFlavor)), "${KUBERNETES_VERSION:="+toolchain.DefaultKubernetesVersion+"}")

	oldest, newest := version.MustParse(toolchain.KubernetesVersion), version.MustParse(toolchain.DefaultKubernetesVersion)
	sentence := fmt.Sprintf("supports Kubernetes 1.%d to 1.%d.", oldest.Minor(), newest.Minor())
	for _, page := range []string{"../docs/limits.md", "../docs/upgrades.md"} {
		assert.Contains(t, string(readFile(t, page)), sentence, page)
	}
}

func TestAPoolCanGrowBeforeItsUpgrade(t *testing.T) {
	eachFile(t, func(t *testing.T, file string) {
		objects := generate(t, file, nil)
		skipped := map[string]string{}
		for _, template := range ofKind[bootstrapv1.KubeadmConfigTemplate](t, objects, "KubeadmConfigTemplate") {
			skipped[template.Name] = template.Annotations[clusterv1.MachineSetSkipPreflightChecksAnnotation]
		}
		for _, pool := range ofKind[clusterv1.MachineDeployment](t, objects, "MachineDeployment") {
			assert.EqualValues(t, clusterv1.MachineSetPreflightCheckKubeadmVersionSkew, skipped[pool.Spec.Template.Spec.Bootstrap.ConfigRef.Name], pool.Name)
		}
	})
}
