package credentials

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

const caKey = "ca.crt"

// ServerAccess is what nodes need to use a download server or a registry. It has a login, a CA or both.
type ServerAccess struct {
	Username, Password string
	// CA holds certificates in PEM, without whatever else the entry has.
	CA string
}

// ServerAccess reads a Secret with the entries username, password and ca.crt. field is where the spec names it.
func (s *Store) ServerAccess(ctx context.Context, key client.ObjectKey, field string) (access ServerAccess, _ error) {
	secret, err := s.Get(ctx, key, field)
	if err != nil {
		return access, err
	}
	if text := secret.Optional(caKey); text != "" {
		certificates, err := cert.ParseCertsPEM([]byte(text))
		if err != nil {
			return access, reconcile.Waitf(infrav1.SecretInvalidReason, "%q in Secret %q holds no valid certificate: save the authority's certificate as PEM", caKey, key.Name)
		}
		encoded, _ := cert.EncodeCertificates(certificates...) // It writes to memory.
		access.CA = string(encoded)
		if secret.Optional(corev1.BasicAuthUsernameKey)+secret.Optional(corev1.BasicAuthPasswordKey) == "" {
			return access, nil
		}
	}
	if access.Username, err = secret.line(corev1.BasicAuthUsernameKey, field); err != nil {
		return access, err
	}
	access.Password, err = secret.line(corev1.BasicAuthPasswordKey, field)
	return access, err
}
