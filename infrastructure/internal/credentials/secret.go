// Package credentials reads tokens, logins and SSH keys from Secrets, and removes what editors have added to them.
package credentials

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
	"github.com/werft-capi/werft/internal/secretkeys"
	"github.com/werft-capi/werft/internal/usertext"
)

// Secret is the content of one Secret.
type Secret struct {
	name    string
	version string
	data    map[string][]byte
}

// Optional returns an entry without the byte order mark, carriage returns and surrounding white space
// that editors and shells add. UTF-16 is decoded. A missing entry is empty.
func (s Secret) Optional(key string) string {
	return string(usertext.Value(usertext.Decode(s.data[key])))
}

// Required is Optional for an entry that must be there. field is where the spec names the entry.
func (s Secret) Required(key, field string) (string, error) {
	value := s.Optional(key)
	if value == "" {
		return "", reconcile.Waitf(infrav1.SecretInvalidReason, "Secret %q has no value under %s (%s): add it, or correct %s",
			s.name, secretkeys.Quote(s.data, key), secretkeys.List(s.data, key), field)
	}
	return value, nil
}

// Token returns the Hetzner Cloud token.
func (s Secret) Token(ref infrav1.HetznerSecretRef) (string, error) {
	token, err := s.Required(ref.Key.HCloudToken, "spec.hetznerSecretRef.key.hcloudToken")
	if err != nil {
		return "", err
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", reconcile.Waitf(infrav1.SecretInvalidReason,
			"the token under %q in Secret %q holds white space or characters that no token has: save the token alone, as UTF-8",
			ref.Key.HCloudToken, s.name)
	}
	return token, nil
}

// Store reads credentials through a Secret cache.
type Store struct{ secrets *secretcache.Cache }

// NewStore returns a Store that takes metadata from informer, and data from apiReader.
func NewStore(informer, apiReader client.Reader) *Store {
	return &Store{secrets: secretcache.New(informer, apiReader)}
}

// Get returns a Secret, or a WaitError if there is none. field is where the spec names it.
func (s *Store) Get(ctx context.Context, key client.ObjectKey, field string) (Secret, error) {
	secret, err := s.secrets.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		return Secret{}, reconcile.Waitf(infrav1.SecretNotFoundReason, "Secret %q is not in namespace %q: create it, or correct %s", key.Name, key.Namespace, field)
	}
	if err != nil {
		return Secret{}, fmt.Errorf("reading Secret %s: %w", key, err)
	}
	return Secret{name: key.Name, version: secret.ResourceVersion, data: secret.Data}, nil
}

// Evict drops the data of a Secret that has changed or is deleted from memory. Call it for each event on a Secret.
func (s *Store) Evict(ctx context.Context, key client.ObjectKey) { s.secrets.Evict(ctx, key) }
