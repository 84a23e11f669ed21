// Package keyring keeps a Headscale key in a Secret, and accounts for every key that it ever asked for.
//
// A key's secret is shown once, in a reply that may be lost. So each request is first recorded in an annotation
// of the owning object, and a key that is recorded there but is not in the Secret is expired.
package keyring

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/exp/internal/keysecret"
)

// retryWindow is how much lifetime a key may lose to retries. It is below the minute that admission leaves
// between a key's creation and its renewal.
const retryWindow = 30 * time.Second

// Issuer is one kind of key on one server.
type Issuer interface {
	List(ctx context.Context) ([]headscale.Key, error)
	Create(ctx context.Context, expiration time.Time) (secret string, err error)
	Expire(ctx context.Context, id string) error
}

// Ring manages the keys of one object.
type Ring struct {
	Client client.Client
	Issuer Issuer
	// Owner has the annotation that records the keys. Ensure patches it.
	Owner client.Object
	// Secret holds the current key under Field. It must exist, and have been read without a cache.
	Secret *corev1.Secret
	Field  string
	Now    time.Time
}

// Spec describes the key to keep.
type Spec struct {
	// Grant is any text that changes when a key of the Issuer would grant something else.
	Grant    string
	Lifetime time.Duration
	// RenewBefore, if not zero, replaces a key this long before its end, and one that is no longer usable.
	RenewBefore time.Duration
}

func (s Spec) digest() string { return keysecret.Digest(fmt.Sprintf("%s %s", s.Lifetime, s.Grant)) }

// Current is the key in the Secret.
type Current struct {
	headscale.Key
	// Expired is true once the key has run out or was expired by hand.
	Expired bool
	// RenewIn is the time until the key is renewed or runs out, and zero if it has.
	RenewIn time.Duration
}

// Ensure leaves a key of this spec in the Secret, and expires the owner's keys that nobody should have.
func (r Ring) Ensure(ctx context.Context, spec Spec) (Current, error) {
	keys, err := r.Issuer.List(ctx)
	if err != nil {
		return Current{}, fmt.Errorf("listing keys: %w", err)
	}
	issued := readIssued(r.Owner)
	current, found := r.current(keys, spec)
	var keep []string
	if found {
		keep = []string{current.ID, r.Secret.Annotations[keysecret.ReplacesAnnotation]}
		if !current.Expired && !issued.has(current.Key) {
			issued = issued.with(r.Owner, current.Expiration, time.Time{})
		}
	}
	// Lost keys are expired first, so that they cannot pile up while the Secret refuses writes.
	issued = issued.pruned(keys, r.Now)
	if keys, err = r.expireExcept(ctx, issued, keys, keep); err != nil {
		return Current{}, err
	}

	var replaces string
	if found && r.Secret.Annotations[keysecret.SpecAnnotation] == spec.digest() {
		if due := spec.RenewBefore > 0 && (current.UsedUp || current.RenewIn <= 0); !due {
			return current, issued.save(ctx, r.Client, r.Owner)
		}
		replaces = current.ID
	}
	if err := r.issue(ctx, issued, keys, spec, replaces); err != nil {
		return Current{}, err
	}
	if keys, err = r.Issuer.List(ctx); err != nil {
		return Current{}, fmt.Errorf("listing keys: %w", err)
	}
	if current, found = r.current(keys, spec); !found {
		return Current{}, errors.New("the server does not list the key that it has just made")
	}
	// Issuer may be calling with the old key, so that is left to the reconcile which the write to the Secret causes.
	return current, nil
}

// Outstanding reports whether any of the owner's keys may still be valid. It does not use Issuer.
func (r Ring) Outstanding() bool {
	_, expiration := keysecret.Load(r.Secret, r.Field)
	return r.Now.Before(expiration) || slices.ContainsFunc(readIssued(r.Owner), func(e entry) bool { return r.Now.Before(e.Expires) })
}

// Revoke expires all of the owner's keys. The Secret may be empty.
func (r Ring) Revoke(ctx context.Context) error {
	keys, err := r.Issuer.List(ctx)
	if err != nil {
		return fmt.Errorf("listing keys: %w", err)
	}
	issued := readIssued(r.Owner)
	if current, found := r.current(keys, Spec{}); found {
		issued = issued.with(r.Owner, current.Expiration, time.Time{})
	}
	_, err = r.expireExcept(ctx, issued.pruned(keys, r.Now), keys, nil)
	return err
}

// current finds the Secret's key among the server's.
func (r Ring) current(keys []headscale.Key, spec Spec) (Current, bool) {
	secret, expiration := keysecret.Load(r.Secret, r.Field)
	i := slices.IndexFunc(keys, func(key headscale.Key) bool { return key.Matches(secret) })
	if i < 0 {
		return Current{}, false
	}
	// Expiring a key moves its end. Comparing for that needs no agreement between two clocks.
	current := Current{Key: keys[i], Expired: !keys[i].Expiration.Equal(expiration) || !r.Now.Before(expiration)}
	if !current.Expired {
		current.RenewIn = max(0, expiration.Sub(r.Now)-spec.RenewBefore)
	}
	return current, true
}

// expireExcept expires those of the server's keys that are in issued, except the IDs in keep. It returns the others.
func (r Ring) expireExcept(ctx context.Context, issued issuedKeys, keys []headscale.Key, keep []string) (rest []headscale.Key, _ error) {
	for _, key := range keys {
		if !issued.has(key) || slices.Contains(keep, key.ID) {
			rest = append(rest, key)
			continue
		}
		if err := r.Issuer.Expire(ctx, key.ID); err != nil {
			return nil, fmt.Errorf("expiring key %s: %w", key.ID, err)
		}
		log.FromContext(ctx).Info("Expired a key in Headscale", "keyID", key.ID)
	}
	return rest, nil
}

// issue records a new key, creates it and stores it in the Secret, in this order.
func (r Ring) issue(ctx context.Context, issued issuedKeys, keys []headscale.Key, spec Spec, replaces string) error {
	issued, expiration := r.reserve(issued, keys, spec.Lifetime)
	if err := issued.save(ctx, r.Client, r.Owner); err != nil {
		return fmt.Errorf("recording a key: %w", err)
	}
	key, err := r.Issuer.Create(ctx, expiration)
	if err != nil {
		return fmt.Errorf("creating a key: %w", err)
	}
	log.FromContext(ctx).Info("Created a key in Headscale", "expiration", expiration, "Secret", r.Secret.Name)
	keysecret.Store(r.Secret, r.Field, key, expiration)
	metav1.SetMetaDataAnnotation(&r.Secret.ObjectMeta, keysecret.SpecAnnotation, spec.digest())
	if replaces != "" {
		r.Secret.Annotations[keysecret.ReplacesAnnotation] = replaces
	}
	if err := r.Client.Update(ctx, r.Secret); err != nil {
		return fmt.Errorf("storing a key in Secret %s: %w", r.Secret.Name, err)
	}
	return nil
}

// reserve picks the expiration of a new key, and returns it and issued with an entry for it.
func (r Ring) reserve(issued issuedKeys, keys []headscale.Key, lifetime time.Duration) (issuedKeys, time.Time) {
	end := r.Now.Add(lifetime).UTC()
	// A retry reuses the entry of the attempt before. Otherwise every failure would grow the annotation,
	// and that write would enqueue the owner ahead of its backoff.
	_, current := keysecret.Load(r.Secret, r.Field)
	for _, e := range issued {
		shortBy := end.Sub(e.Expires)
		unused := !e.Expires.Equal(current) && !slices.ContainsFunc(keys, e.describes)
		if unused && shortBy >= 0 && shortBy < retryWindow {
			return issued, e.Expires
		}
	}
	// PostgreSQL keeps microseconds and no more.
	expiration := end.Truncate(time.Microsecond).Add(-time.Duration(rand.IntN(1e6)) * time.Microsecond)
	return issued.with(r.Owner, expiration, r.Now.UTC().Truncate(time.Second)), expiration
}
