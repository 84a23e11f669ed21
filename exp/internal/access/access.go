// Package access turns a Headscale object and its Secrets into a client for its server.
package access

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/exp/internal/server"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretkeys"
	"github.com/werft-capi/werft/internal/usertext"
)

// dialTimeout frees a worker well before the request's own timeout when packets are dropped.
const dialTimeout = 10 * time.Second

// DialFunc opens a connection, like net.Dialer.DialContext.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Connector makes Connections from the objects that Client reads.
type Connector struct {
	Client client.Reader
	// Dial defaults to the network.
	Dial DialFunc
}

// Connection is a client for one server.
type Connection struct {
	*headscale.Client
	Headscale *meshv1.Headscale
	// CA holds the certificates that nodes need beyond the public roots, if any.
	CA []byte
}

// Connect prepares a client for the Headscale of this name. It sends nothing to the server.
func (c Connector) Connect(ctx context.Context, namespace, name string) (*Connection, error) {
	h, err := reconcile.Get(ctx, c.Client, namespace, name, &meshv1.Headscale{})
	if h == nil {
		return nil, cmp.Or(err, HeadscaleNotFound(name))
	}
	// Without its finalizer it could vanish, and take along the only way to clean up in its server.
	if !controllerutil.ContainsFinalizer(h, meshv1.Finalizer) {
		return nil, reconcile.Waitf(reconcile.WaitingForFinalizerReason, "waiting for Headscale %s to get its finalizer", name)
	}
	secret, err := c.APIKeySecret(ctx, h)
	if err != nil {
		return nil, err
	}
	return c.WithSecret(ctx, h, secret)
}

// ConnectToClean is Connect for a deletion. It returns nil if there is no server left to clean: the Headscale is
// gone, or runs here and is being deleted without a key, as when its namespace is.
func (c Connector) ConnectToClean(ctx context.Context, namespace, name string) (*Connection, error) {
	conn, err := c.Connect(ctx, namespace, name)
	if !reconcile.HasReason(err, meshv1.NoAPIKeyReason) && !reconcile.HasReason(err, meshv1.HeadscaleNotFoundReason) {
		return conn, err
	}
	switch h, getErr := reconcile.Get(ctx, c.Client, namespace, name, &meshv1.Headscale{}); {
	case h == nil:
		return nil, getErr
	case h.Spec.External != nil:
		return nil, reconcile.Waitf(meshv1.NoAPIKeyReason,
			"cannot clean up in the external server without Secret %s: restore it, or clean up by hand and remove this object's finalizer", h.APIKeySecretName())
	case !h.DeletionTimestamp.IsZero():
		return nil, nil
	}
	return nil, err
}

// HeadscaleNotFound returns the WaitError of an object whose Headscale does not exist.
func HeadscaleNotFound(name string) error {
	return reconcile.Waitf(meshv1.HeadscaleNotFoundReason, "there is no Headscale %s in this namespace: create it", name)
}

// APIKeySecret reads the Secret with a Headscale's API key. A missing one is returned empty.
func (c Connector) APIKeySecret(ctx context.Context, h *meshv1.Headscale) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := c.Client.Get(ctx, client.ObjectKey{Namespace: h.Namespace, Name: h.APIKeySecretName()}, secret); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the API key: %w", err)
	}
	return secret, nil
}

// WithSecret prepares a client that uses the API key in secret.
func (c Connector) WithSecret(ctx context.Context, h *meshv1.Headscale, secret *corev1.Secret) (*Connection, error) {
	key, err := apiKey(h, secret)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext:     (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		// A client lives for one reconcile. Headscale's check of the key costs far more than a handshake.
		DisableKeepAlives: true,
	}
	if c.Dial != nil {
		transport.DialContext = c.Dial
	}
	conn := &Connection{Headscale: h}

	if external := h.Spec.External; external != nil {
		transport.Proxy = http.ProxyFromEnvironment
		conn.Client = headscale.New(string(cmp.Or(external.APIURL, h.Spec.URL)), key, transport)
		conn.CA, err = addRoots(roots, secret)
		return conn, err
	}

	host, port := server.Address(h)
	scheme := "http"
	if h.Spec.Server.TLSSecretRef != nil {
		if secret, err = c.TLSSecret(ctx, h); err != nil {
			return nil, err
		}
		if conn.CA, err = addRoots(roots, secret); err != nil {
			return nil, err
		}
		// The certificate is for the public name, and may come from an issuer that only the nodes know.
		roots.AppendCertsFromPEM(secret.Data[corev1.TLSCertKey])
		scheme, transport.TLSClientConfig.ServerName = "https", host
	}
	conn.Client = headscale.New(fmt.Sprintf("%s://%s.%s.svc:%d", scheme, h.Name, h.Namespace, port), key, transport)
	return conn, nil
}

// TLSSecret reads the Secret that spec.server.tlsSecretRef names, and checks that Headscale can serve with it.
func (c Connector) TLSSecret(ctx context.Context, h *meshv1.Headscale) (*corev1.Secret, error) {
	name := h.Spec.Server.TLSSecretRef.Name
	secret, err := reconcile.Get(ctx, c.Client, h.Namespace, name, &corev1.Secret{})
	if secret == nil {
		return nil, cmp.Or[error](err, reconcile.Waitf(meshv1.InvalidSecretReason, "Secret %s, named in spec.server.tlsSecretRef, does not exist: create it", name))
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, reconcile.Waitf(meshv1.InvalidSecretReason, "Secret %s needs a PEM certificate in tls.crt and its key in tls.key (%s)",
			name, secretkeys.List(secret.Data, corev1.TLSPrivateKeyKey))
	}
	if host, _ := server.Address(h); pair.Leaf.VerifyHostname(host) != nil {
		return nil, reconcile.Waitf(meshv1.InvalidSecretReason, "the certificate in Secret %s is not for %s, the host in spec.url", name, host)
	}
	return secret, nil
}

func apiKey(h *meshv1.Headscale, secret *corev1.Secret) (string, error) {
	key := string(usertext.Value(secret.Data[meshv1.APIKeyField]))
	switch {
	case key == "" && h.Spec.External != nil:
		return "", reconcile.Waitf(meshv1.NoAPIKeyReason,
			"Secret %s is missing or has no %s (%s): put the output of `headscale apikeys create` there",
			h.APIKeySecretName(), meshv1.APIKeyField, secretkeys.List(secret.Data, meshv1.APIKeyField))
	case key == "":
		return "", reconcile.Waitf(meshv1.NoAPIKeyReason, "waiting for pod %s-0 to put an API key into Secret %s", h.Name, h.APIKeySecretName())
	case strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", headscale.ErrUnauthorized // No header could carry it.
	}
	return key, nil
}

// addRoots adds a Secret's private authority to roots, and returns it: ca.crt, or else a self-signed tls.crt.
func addRoots(roots *x509.CertPool, secret *corev1.Secret) ([]byte, error) {
	source := usertext.Value(secret.Data[meshv1.CAField])
	given := len(source) > 0
	if !given {
		source = secret.Data[corev1.TLSCertKey]
	}
	// Only certificates are copied, because the result goes to every member.
	var bundle []byte
	for block, rest := pem.Decode(source); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && (given || bytes.Equal(cert.RawIssuer, cert.RawSubject)) {
			roots.AddCert(cert)
			bundle = append(bundle, pem.EncodeToMemory(block)...)
		}
	}
	if given && bundle == nil {
		return nil, reconcile.Waitf(meshv1.InvalidSecretReason, "%s in Secret %s holds no PEM certificate", meshv1.CAField, secret.Name)
	}
	return bundle, nil
}
