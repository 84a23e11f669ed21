package controller

import (
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/werft-capi/werft/internal/secretcache"
)

func TestCacheHoldsAFileOnceAndNothingOfASecretsData(t *testing.T) {
	var options cache.Options
	TrimCache(&options)
	cached := func(content string) string {
		config := &bootstrapv1.KubeadmConfig{Spec: bootstrapv1.KubeadmConfigSpec{Files: []bootstrapv1.File{{Content: strings.Clone(content)}}}}
		_, err := options.DefaultTransform(config)
		require.NoError(t, err)
		require.Equal(t, content, config.Spec.Files[0].Content)
		return config.Spec.Files[0].Content
	}
	first := cached("a script")
	cached("another script")
	assert.Same(t, unsafe.StringData(first), unsafe.StringData(cached("a script")))

	applied := secretcache.Metadata()
	applied.Namespace, applied.Annotations = "team", map[string]string{corev1.LastAppliedConfigAnnotation: `{"data":{}}`}
	_, err := options.DefaultTransform(applied)
	require.NoError(t, err)
	assert.Empty(t, applied.Annotations)
}
