package access

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/cert"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "team", Name: name, Finalizers: []string{meshv1.Finalizer}}
}

func external(url string) *meshv1.Headscale {
	return &meshv1.Headscale{ObjectMeta: named("hs"), Spec: meshv1.HeadscaleSpec{
		URL: meshv1.ServerURL(url), External: &meshv1.ExternalServer{SecretRef: meshv1.LocalReference{Name: "hs-api-key"}},
	}}
}

func inCluster() *meshv1.Headscale {
	return &meshv1.Headscale{ObjectMeta: named("hs"), Spec: meshv1.HeadscaleSpec{
		URL: "https://hs.invalid", Server: &meshv1.Server{TLSSecretRef: &meshv1.LocalReference{Name: "tls"}},
	}}
}

func keySecret(key string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named("hs-api-key"), Data: map[string][]byte{meshv1.APIKeyField: []byte(key)}}
}

func tlsSecret(t *testing.T, host string) *corev1.Secret {
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	require.NoError(t, err)
	return &corev1.Secret{ObjectMeta: named("tls"), Data: map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key}}
}

func newConnector(t *testing.T, objects ...client.Object) Connector {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), clusterv1.AddToScheme(scheme), meshv1.AddToScheme(scheme)))
	return Connector{Client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).Build()}
}

func TestConnectSaysWhatIsMissing(t *testing.T) {
	unprotected, badCA := inCluster(), keySecret("key")
	unprotected.Finalizers, badCA.Data[meshv1.CAField] = nil, []byte("not PEM")
	for name, c := range map[string]struct {
		objects []client.Object
		reason  string
	}{
		"no Headscale":                  {nil, meshv1.HeadscaleNotFoundReason},
		"no finalizer":                  {[]client.Object{unprotected, keySecret("key")}, reconcile.WaitingForFinalizerReason},
		"no key":                        {[]client.Object{inCluster()}, meshv1.NoAPIKeyReason},
		"a key that fits no header":     {[]client.Object{inCluster(), keySecret("two\nlines")}, meshv1.APIKeyRefusedReason},
		"no certificate":                {[]client.Object{inCluster(), keySecret("key")}, meshv1.InvalidSecretReason},
		"a certificate of another host": {[]client.Object{inCluster(), keySecret("key"), tlsSecret(t, "other.invalid")}, meshv1.InvalidSecretReason},
		"an authority that is no PEM":   {[]client.Object{external("https://hs.invalid"), badCA}, meshv1.InvalidSecretReason},
	} {
		_, err := newConnector(t, c.objects...).Connect(t.Context(), "team", "hs")
		assert.True(t, reconcile.HasReason(err, c.reason), "%s: %v", name, err)
	}
}

func TestConnectToCleanGivesUpOnlyIfNoServerIsLeft(t *testing.T) {
	deleted := func(h *meshv1.Headscale) []client.Object {
		h.DeletionTimestamp = new(metav1.Now())
		return []client.Object{h}
	}
	for name, c := range map[string]struct {
		objects []client.Object
		waits   bool
	}{
		"the Headscale is gone":               {nil, false},
		"a server here goes without a key":    {deleted(inCluster()), false},
		"a server here has no key yet":        {[]client.Object{inCluster()}, true},
		"an external server has lost its key": {deleted(external("https://hs.invalid")), true},
	} {
		conn, err := newConnector(t, c.objects...).ConnectToClean(t.Context(), "team", "hs")
		assert.Nil(t, conn, name)
		assert.Equal(t, c.waits, err != nil, "%s: %v", name, err)
	}
}

func TestAServerHereIsReachedThroughItsServiceWithItsPublicCertificate(t *testing.T) {
	secret := tlsSecret(t, "hs.invalid")
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer key", r.Header.Get("Authorization"))
		_, _ = io.WriteString(w, `{"version": "v0.29.2"}`)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	defer server.Close()
	connector := newConnector(t, inCluster(), keySecret("\ufeffkey\r\n"), secret)
	connector.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		assert.Equal(t, "hs.team.svc:443", address)
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}

	conn, err := connector.Connect(t.Context(), "team", "hs")
	require.NoError(t, err)
	version, err := conn.Version(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "v0.29.2", version)
	assert.Equal(t, 1, strings.Count(string(conn.CA), "BEGIN CERTIFICATE"), "members get the self-signed root alone")
}

func TestAPrivateKeyBesideTheAuthorityReachesNoMember(t *testing.T) {
	pair, secret := tlsSecret(t, "hs.invalid").Data, keySecret("key")
	secret.Data[meshv1.CAField] = slices.Concat(pair[corev1.TLSCertKey], pair[corev1.TLSPrivateKeyKey])
	conn, err := newConnector(t, external("https://hs.invalid"), secret).Connect(t.Context(), "team", "hs")
	require.NoError(t, err)
	assert.Equal(t, pair[corev1.TLSCertKey], conn.CA)
}
