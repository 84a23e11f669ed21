// Package credentials reads Secrets the way people save them.
package credentials

import (
	"context"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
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
		return "", reconcile.Waitf(infrav1.SecretInvalidReason, "Secret %q has no value under %q: add it, or correct %s", s.name, key, field)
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

// Metadata returns an empty object that stands for a Secret in the manager's cache, which holds no
// Secret's content.
func Metadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

// Store reads a Secret from the API server once for each of its versions. So only the Secrets in use
// are in memory, and a change counts as soon as the watch on Secrets' metadata reports it.
type Store struct {
	cache, live client.Reader
	secrets     sync.Map // client.ObjectKey to Secret
}

// NewStore returns a store that learns of versions from cache and reads content from live.
func NewStore(cache, live client.Reader) *Store { return &Store{cache: cache, live: live} }

// Get returns a Secret, or a hold if there is none. field is where the spec names it.
func (s *Store) Get(ctx context.Context, key client.ObjectKey, field string) (Secret, error) {
	secret, err := s.current(ctx, key)
	if apierrors.IsNotFound(err) {
		return Secret{}, reconcile.Waitf(infrav1.SecretNotFoundReason, "Secret %q is not in namespace %q: create it, or correct %s", key.Name, key.Namespace, field)
	}
	if err != nil {
		return Secret{}, fmt.Errorf("reading Secret %s: %w", key, err)
	}
	return secret, nil
}

func (s *Store) current(ctx context.Context, key client.ObjectKey) (Secret, error) {
	meta := Metadata()
	if err := s.cache.Get(ctx, key, meta); err != nil {
		return Secret{}, err
	}
	stored, _ := s.secrets.Load(key)
	if known, ok := stored.(Secret); ok && known.version == meta.ResourceVersion {
		return known, nil
	}
	var object corev1.Secret
	if err := s.live.Get(ctx, key, &object); err != nil {
		return Secret{}, err
	}
	secret := Secret{name: key.Name, version: object.ResourceVersion, data: object.Data}
	s.secrets.Store(key, secret)
	s.Evict(ctx, key) // It may have been deleted, and evicted, during the read.
	return secret, nil
}

// Evict drops a Secret's content from memory unless the cache shows that very version. Call it for each
// Secret that changes or is deleted.
func (s *Store) Evict(ctx context.Context, key client.ObjectKey) {
	stored, _ := s.secrets.Load(key)
	known, ok := stored.(Secret)
	if meta := Metadata(); ok && (s.cache.Get(ctx, key, meta) != nil || meta.ResourceVersion != known.version) {
		s.secrets.Delete(key)
	}
}
