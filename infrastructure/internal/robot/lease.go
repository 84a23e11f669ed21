package robot

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

const failedLoginsAnnotation = infrav1.Prefix + "failed-logins"

// PersistLogins keeps failed logins in a Lease in the namespace, so that they count after a restart and for
// every shard. live must read past any cache. Call it before the first Client.
func (a *Accounts) PersistLogins(live client.Reader, writer client.Writer, namespace string) {
	name := fmt.Sprintf("werft-hetzner-robot-logins-%.4x", sha256.Sum256([]byte(a.endpoint)))
	a.logins = leaseStore{live: live, writer: writer, key: client.ObjectKey{Namespace: namespace, Name: name}}
}

// leaseStore is a loginStore in an annotation of a Lease, which the role for leader election lets the
// manager write.
type leaseStore struct {
	live   client.Reader
	writer client.Writer
	key    client.ObjectKey
}

func (s leaseStore) update(ctx context.Context, change func([]failedLogin) ([]failedLogin, error)) error {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultBackoff, raced, func() error {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: s.key.Namespace, Name: s.key.Name}}
		if err := s.live.Get(ctx, s.key, lease); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading the failed logins in Lease %s: %w", s.key, err)
		}
		var logins []failedLogin
		if saved, has := lease.Annotations[failedLoginsAnnotation]; has {
			if err := json.Unmarshal([]byte(saved), &logins); err != nil {
				return fmt.Errorf("the failed logins in Lease %s cannot be read, so delete it: %w", s.key, err)
			}
		}
		logins, err := change(logins)
		if err != nil {
			return err
		}
		if err := s.save(ctx, lease, logins); err != nil {
			return fmt.Errorf("saving the failed logins in Lease %s: %w", s.key, err)
		}
		return nil
	})
}

func (s leaseStore) save(ctx context.Context, lease *coordinationv1.Lease, logins []failedLogin) error {
	encoded, err := json.Marshal(logins)
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, failedLoginsAnnotation, string(encoded))
	if lease.ResourceVersion == "" {
		return s.writer.Create(ctx, lease)
	}
	return s.writer.Update(ctx, lease)
}
