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
	"k8s.io/utils/clock"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/keysecret"
)

// lifetime is short, because the manager replaces the key at once, and nothing would expire one that a crash has lost.
const lifetime = 15 * time.Minute

// Sidecar fills one Secret from one server.
type Sidecar struct {
	Secrets    corev1client.SecretInterface
	SecretName string
	Socket     string
	// Interval is the time between two reads of the Secret.
	Interval time.Duration
	Clock    clock.PassiveClock

	// unsaved is a key that could not be written to the Secret yet. A retry writes it again, and creates no other.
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
	if s.unsaved == "" || s.expiration.Sub(s.Clock.Now()) < lifetime/2 {
		s.expiration = s.Clock.Now().Add(lifetime).Truncate(time.Microsecond)
		if s.unsaved, err = CreateOnSocket(ctx, s.Socket, s.expiration); err != nil {
			return err
		}
	}
	keysecret.Store(secret, meshv1.APIKeyField, s.unsaved, s.expiration)
	if _, err := s.Secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("writing the Secret: %w", err)
	}
	s.unsaved = ""
	klog.FromContext(ctx).Info("Created an API key", "Secret", s.SecretName)
	return nil
}
