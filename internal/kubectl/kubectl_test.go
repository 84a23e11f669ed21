package kubectl

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnnotateNamesTheKindOfAnObjectWithoutTypeMeta(t *testing.T) {
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "demo"}}
	assert.Equal(t, "kubectl annotate configmap demo -n team --overwrite --field-manager=flux-client-side-apply example.com/key='a b'",
		Annotate(obj, "example.com/key", "'a b'"))
}
