package templates_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	controlplaneadmission "sigs.k8s.io/cluster-api/controlplane/kubeadm/webhooks/admission"

	"github.com/werft-capi/werft/test/released"
)

// recordedFlavors are those of the clusters in a release's recording.
var recordedFlavors = map[string]string{"plain": defaultFlavor, "hybrid": "cluster-template-hybrid.yaml", "east": meshFlavor}

func TestAControlPlaneOfAReleaseAcceptsTheNewManifest(t *testing.T) {
	webhook := &controlplaneadmission.KubeadmControlPlane{}
	released.ForEach(t, func(t *testing.T, recording *released.Recording) {
		for name, file := range recordedFlavors {
			all := recording.Management.OfKind("KubeadmControlPlane")
			i := slices.IndexFunc(all, func(object *unstructured.Unstructured) bool { return object.GetName() == name+"-control-plane" })
			require.GreaterOrEqual(t, i, 0, name)
			stored := ofKind[controlplanev1.KubeadmControlPlane](t, []unstructured.Unstructured{*all[i]}, "KubeadmControlPlane")[0]

			objects := generate(t, file, map[string]string{"CLUSTER_NAME": name, "KUBERNETES_VERSION": stored.Spec.Version})
			updated := stored.DeepCopy()
			updated.Spec = admit[controlplanev1.KubeadmControlPlane](t, objects, "KubeadmControlPlane", webhook)[0].Spec
			_, err := webhook.ValidateUpdate(t.Context(), stored, updated)
			assert.NoError(t, err, name)
		}
	})
}
