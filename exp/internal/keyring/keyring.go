// Package keyring keeps a Headscale key in a Secret, and accounts for every key that it ever asked for.
//
// A key's secret is shown once, in a reply that may be lost. So each request is first entered in a ledger on the
// owning object, and a key that the ledger lists but the Secret does not hold is expired.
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

// Ring is the keys of one object.
type Ring struct {
	Client client.Client
	Issuer Issuer
	// Owner carries the ledger.
	Owner client.Object
	// Secret holds the current key under Field. It must exist, and have been read without a cache.
	Secret *corev1.Secret
	Field  string
	Now    time.Time
}

// Terms describe the key to keep.
type Terms struct {
	// Grant is any text that changes when a key of the Issuer would grant something else.
	Grant    string
	Lifetime time.Duration
	// RenewBefore, if not zero, replaces a key this long before its end, and one that is no longer usable.
	RenewBefore time.Duration
}

func (t Terms) digest() string {
	return keysecret.Digest(fmt.Sprintf("%s %s", t.Lifetime, t.Grant))
}

// Held is the key in the Secret.
type Held struct {
	headscale.Key
	// Expired is true once the key has run out or was ended by hand.
	Expired bool
	// Next is how long until the key is renewed or runs out; zero if it has.
	Next time.Duration
}

// Ensure leaves in the Secret a key made on these terms, and expires those that nobody should hold.
func (r Ring) Ensure(ctx context.Context, terms Terms) (Held, error) {
	book := openLedger(r.Client, r.Owner)
	keys, err := r.Issuer.List(ctx)
	if err != nil {
		return Held{}, fmt.Errorf("listing keys: %w", err)
	}
	held, found := r.held(keys, terms)
	var spared []string
	if found {
		spared = []string{held.ID, r.Secret.Annotations[keysecret.ReplacesAnnotation]}
		if !held.Expired && !book.lists(held.Key) {
			book.add(held.Expiration, time.Time{})
		}
	}
	// Strays go first, so that they cannot pile up while the Secret refuses writes.
	if keys, err = r.sweep(ctx, book, keys, spared); err != nil {
		return Held{}, err
	}

	onTerms := found && r.Secret.Annotations[keysecret.TermsAnnotation] == terms.digest()
	due := terms.RenewBefore > 0 && (held.UsedUp || held.Next <= 0)
	if onTerms && !due {
		return held, book.save(ctx)
	}
	var replaces string
	if onTerms {
		replaces = held.ID
	}
	if err := r.issue(ctx, book, keys, terms, replaces); err != nil {
		return Held{}, err
	}
	if keys, err = r.Issuer.List(ctx); err != nil {
		return Held{}, fmt.Errorf("listing keys: %w", err)
	}
	if held, found = r.held(keys, terms); !found {
		return Held{}, errors.New("the server does not list the key that it has just made")
	}
	// The write to the Secret causes another pass, which expires the old key. It may be the one that Issuer calls with.
	return held, nil
}

// Outstanding reports whether any key of the ring may still be valid. It does not use Issuer.
func (r Ring) Outstanding() bool {
	_, expiration := keysecret.Load(r.Secret, r.Field)
	return r.Now.Before(expiration) ||
		slices.ContainsFunc(openLedger(r.Client, r.Owner).entries, func(e entry) bool { return r.Now.Before(e.Expires) })
}

// Revoke expires every key of the ring. The Secret may be empty.
func (r Ring) Revoke(ctx context.Context) error {
	book := openLedger(r.Client, r.Owner)
	keys, err := r.Issuer.List(ctx)
	if err != nil {
		return fmt.Errorf("listing keys: %w", err)
	}
	if held, found := r.held(keys, Terms{}); found {
		book.add(held.Expiration, time.Time{})
	}
	_, err = r.sweep(ctx, book, keys, nil)
	return err
}

// held finds the Secret's key on the server.
func (r Ring) held(keys []headscale.Key, terms Terms) (Held, bool) {
	secret, expiration := keysecret.Load(r.Secret, r.Field)
	i := slices.IndexFunc(keys, func(key headscale.Key) bool { return key.Matches(secret) })
	if i < 0 {
		return Held{}, false
	}
	// Expiring a key moves its end. Comparing for that needs no agreement between two clocks.
	held := Held{Key: keys[i], Expired: !keys[i].Expiration.Equal(expiration) || !r.Now.Before(expiration)}
	if !held.Expired {
		held.Next = max(0, expiration.Sub(r.Now)-terms.RenewBefore)
	}
	return held, true
}

// sweep expires the ledger's keys that are not spared, and returns the others.
func (r Ring) sweep(ctx context.Context, book *ledger, keys []headscale.Key, spared []string) ([]headscale.Key, error) {
	book.prune(keys, r.Now)
	var rest []headscale.Key
	for _, key := range keys {
		if !book.lists(key) || slices.Contains(spared, key.ID) {
			rest = append(rest, key)
		} else if err := r.Issuer.Expire(ctx, key.ID); err != nil {
			return nil, fmt.Errorf("expiring key %s: %w", key.ID, err)
		}
	}
	return rest, nil
}

func (r Ring) issue(ctx context.Context, book *ledger, keys []headscale.Key, terms Terms, replaces string) error {
	expiration := r.enter(book, keys, terms.Lifetime)
	if err := book.save(ctx); err != nil {
		return err
	}
	key, err := r.Issuer.Create(ctx, expiration)
	if err != nil {
		return fmt.Errorf("creating a key: %w", err)
	}
	keysecret.Store(r.Secret, r.Field, key, expiration)
	metav1.SetMetaDataAnnotation(&r.Secret.ObjectMeta, keysecret.TermsAnnotation, terms.digest())
	if replaces != "" {
		r.Secret.Annotations[keysecret.ReplacesAnnotation] = replaces
	}
	if err := r.Client.Update(ctx, r.Secret); err != nil {
		return fmt.Errorf("storing a key in Secret %s: %w", r.Secret.Name, err)
	}
	return nil
}

// enter returns the expiration for a new key, which is then in the ledger.
func (r Ring) enter(book *ledger, keys []headscale.Key, lifetime time.Duration) time.Time {
	end := r.Now.Add(lifetime).UTC()
	// A retry takes up the entry of the attempt before. Otherwise every failure would grow the ledger,
	// and the write would wake the reconciler ahead of its back-off.
	_, current := keysecret.Load(r.Secret, r.Field)
	for _, e := range book.entries {
		shortBy := end.Sub(e.Expires)
		unused := !e.Expires.Equal(current) && !slices.ContainsFunc(keys, e.describes)
		if unused && shortBy >= 0 && shortBy < retryWindow {
			return e.Expires
		}
	}
	// PostgreSQL keeps microseconds and no more.
	expiration := end.Truncate(time.Microsecond).Add(-time.Duration(rand.IntN(1e6)) * time.Microsecond)
	book.add(expiration, r.Now.UTC().Truncate(time.Second))
	return expiration
}
