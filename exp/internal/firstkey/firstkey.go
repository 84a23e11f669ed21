// Package firstkey is the sidecar that gives a Headscale an API key when it has none.
//
// No setting seeds a key, and only the server's unix socket makes one without asking for another.
// Everything else, from rotation to noticing that a key is refused, is the manager's work.
package firstkey

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/exp/internal/keysecret"
)

// lifetime is short, because the manager replaces the key at once, and one that a crash strands is in no ledger.
const lifetime = 15 * time.Minute

// Sidecar fills one Secret from one server.
type Sidecar struct {
	Secrets    corev1client.SecretInterface
	SecretName string
	Socket     string
	// Interval is the pause between looks at the Secret.
	Interval time.Duration

	// unsaved is a key that the Secret has not taken yet. Holding on to it keeps retries from making more.
	unsaved    string
	expiration time.Time
}

// Run fills the Secret whenever it is empty, until ctx ends.
func (s *Sidecar) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := s.fill(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot provide an API key yet")
		}
	}, s.Interval)
}

func (s *Sidecar) fill(ctx context.Context) error {
	secret, err := s.Secrets.Get(ctx, s.SecretName, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading the Secret: %w", err)
	}
	if len(secret.Data[meshv1.APIKeyField]) > 0 {
		s.unsaved = ""
		return nil
	}
	if s.unsaved == "" || time.Until(s.expiration) < lifetime/2 {
		s.expiration = time.Now().Add(lifetime).Truncate(time.Microsecond)
		if s.unsaved, err = headscale.CreateAPIKeyOnSocket(ctx, s.Socket, s.expiration); err != nil {
			return err
		}
	}
	keysecret.Store(secret, meshv1.APIKeyField, s.unsaved, s.expiration)
	if _, err := s.Secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("writing the Secret: %w", err)
	}
	s.unsaved = ""
	klog.FromContext(ctx).Info("Made an API key", "secret", s.SecretName)
	return nil
}
