package keyring

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
)

// inFlight is how long after a request its key may still appear on the server. It is far above the client's timeout.
const inFlight = 10 * time.Minute

// entry is a key that was asked for. Headscale's keys carry no label, but their expiration is ours to choose,
// so one that is random to the microsecond identifies a key whose ID we never learned.
type entry struct {
	Expires time.Time `json:"expires"`
	Asked   time.Time `json:"asked"`
	// By is the owner's namespace/name. A copy of its manifest must not take the original's keys for its own strays.
	By string `json:"by"`
}

// ledger is the list of entries in an annotation of their owner.
type ledger struct {
	client client.Client
	// owner is a copy, so that saving leaves the caller's object and its pending changes alone.
	owner   client.Object
	entries []entry
}

func openLedger(c client.Client, owner client.Object) *ledger {
	l := &ledger{client: c}
	l.owner, _ = owner.DeepCopyObject().(client.Object)
	// A damaged annotation is like a stripped one: the key in the Secret is entered again.
	if json.Unmarshal([]byte(owner.GetAnnotations()[meshv1.IssuedKeysAnnotation]), &l.entries) != nil {
		l.entries = nil
	}
	l.entries = slices.DeleteFunc(l.entries, func(e entry) bool { return e.By != client.ObjectKeyFromObject(owner).String() })
	return l
}

// add enters a key. asked is zero for one that is known to exist.
func (l *ledger) add(expires, asked time.Time) {
	l.entries = append(l.entries, entry{Expires: expires, Asked: asked, By: client.ObjectKeyFromObject(l.owner).String()})
}

func (l *ledger) lists(key headscale.Key) bool {
	return slices.ContainsFunc(l.entries, func(e entry) bool { return e.describes(key) })
}

func (e entry) describes(key headscale.Key) bool {
	return e.Expires.Equal(key.Expiration)
}

// prune drops the entries of keys that have ended, or were never made.
func (l *ledger) prune(keys []headscale.Key, now time.Time) {
	l.entries = slices.DeleteFunc(l.entries, func(e entry) bool {
		return !now.Before(e.Expires) || (!slices.ContainsFunc(keys, e.describes) && now.Sub(e.Asked) > inFlight)
	})
}

// save writes the ledger if it has changed. It fails if the owner has changed since it was read.
func (l *ledger) save(ctx context.Context) error {
	annotations := map[string]string{}
	maps.Copy(annotations, l.owner.GetAnnotations())
	delete(annotations, meshv1.IssuedKeysAnnotation)
	if len(l.entries) > 0 {
		encoded, err := json.Marshal(l.entries)
		if err != nil {
			return err
		}
		annotations[meshv1.IssuedKeysAnnotation] = string(encoded)
	}
	if maps.Equal(annotations, l.owner.GetAnnotations()) {
		return nil
	}
	before, _ := l.owner.DeepCopyObject().(client.Object)
	l.owner.SetAnnotations(annotations)
	if err := l.client.Patch(ctx, l.owner, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("recording keys: %w", err)
	}
	return nil
}
