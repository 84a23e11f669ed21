package issuer

import (
	"crypto/tls"
	"crypto/x509"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestSyncIssuesAndInjectsOnce(t *testing.T) {
	certificate := &unstructured.Unstructured{Object: map[string]any{
		"metadata": map[string]any{"namespace": "system", "name": "serving"},
		"spec":     map[string]any{"secretName": "tls", "dnsNames": []any{"webhook.system.svc"}},
	}}
	certificate.SetGroupVersionKind(certificateKind)
	asks := metav1.ObjectMeta{Name: "asks", Annotations: map[string]string{injectAnnotation: "system/serving"}}
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: asks, Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Conversion: &apiextensionsv1.CustomResourceConversion{Webhook: &apiextensionsv1.WebhookConversion{ClientConfig: &apiextensionsv1.WebhookClientConfig{}}},
	}}
	mutating := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: asks, Webhooks: make([]admissionv1.MutatingWebhook, 2)}
	validating := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: asks, Webhooks: make([]admissionv1.ValidatingWebhook, 1)}
	other := &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "other"},
		Webhooks:   []admissionv1.ValidatingWebhook{{ClientConfig: admissionv1.WebhookClientConfig{CABundle: []byte("its own")}}},
	}
	scheme := runtime.NewScheme()
	require.NoError(t, clientgoscheme.AddToScheme(scheme))
	require.NoError(t, apiextensionsv1.AddToScheme(scheme))
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(certificate, crd, mutating, validating, other).Build()

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: "tls"}}
	sync := func() (versions []string) {
		require.NoError(t, Sync(t.Context(), c))
		for _, object := range []client.Object{secret, crd, mutating, validating, other} {
			require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(object), object))
			versions = append(versions, object.GetResourceVersion())
		}
		return versions
	}
	first := sync()
	assert.Equal(t, first, sync(), "a second pass writes nothing")

	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	require.NoError(t, err)
	for _, bundle := range [][]byte{
		crd.Spec.Conversion.Webhook.ClientConfig.CABundle, mutating.Webhooks[1].ClientConfig.CABundle, validating.Webhooks[0].ClientConfig.CABundle,
	} {
		roots := x509.NewCertPool()
		require.True(t, roots.AppendCertsFromPEM(bundle))
		_, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "webhook.system.svc"})
		assert.NoError(t, err)
	}
	assert.Equal(t, "its own", string(other.Webhooks[0].ClientConfig.CABundle))
}
