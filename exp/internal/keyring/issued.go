package keyring

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/internal/reconcile"
)

// inFlight is how long after a request its key may still appear on the server. It is far above the client's timeout.
const inFlight = 10 * time.Minute

// entry is a key that was requested. Headscale's keys carry no label, but their expiration is ours to choose,
// so one that is random to the microsecond identifies a key whose ID we never learned.
type entry struct {
	Expires time.Time `json:"expires"`
	// Asked is the time of the request. It is zero for a key that is known to exist.
	Asked time.Time `json:"asked"`
	// By is the owner's namespace/name, so that a copy of its manifest does not expire the original's keys.
	By string `json:"by"`
}

func (e entry) describes(key headscale.Key) bool { return e.Expires.Equal(key.Expiration) }

// issuedKeys is the value of meshv1.IssuedKeysAnnotation.
type issuedKeys []entry

func readIssued(owner client.Object) (issued issuedKeys) {
	if json.Unmarshal([]byte(owner.GetAnnotations()[meshv1.IssuedKeysAnnotation]), &issued) != nil {
		return nil // A damaged annotation is like a stripped one: the key in the Secret is added again.
	}
	return slices.DeleteFunc(issued, func(e entry) bool { return e.By != client.ObjectKeyFromObject(owner).String() })
}

func (i issuedKeys) with(owner client.Object, expires, asked time.Time) issuedKeys {
	return append(i, entry{Expires: expires, Asked: asked, By: client.ObjectKeyFromObject(owner).String()})
}

func (i issuedKeys) has(key headscale.Key) bool {
	return slices.ContainsFunc(i, func(e entry) bool { return e.describes(key) })
}

// pruned returns i without the keys that have ended, or that were never created. keys are those on the server.
func (i issuedKeys) pruned(keys []headscale.Key, now time.Time) issuedKeys {
	return slices.DeleteFunc(i, func(e entry) bool {
		return !now.Before(e.Expires) || (!slices.ContainsFunc(keys, e.describes) && now.Sub(e.Asked) > inFlight)
	})
}

// save writes the annotation if it has changed. It fails if owner has changed since it was read.
func (i issuedKeys) save(ctx context.Context, c client.Client, owner client.Object) error {
	encoded, _ := json.Marshal(i) // It holds only text, and times that were parsed or are near the present.
	return reconcile.Patch(ctx, c, owner, func(owner client.Object) {
		delete(owner.GetAnnotations(), meshv1.IssuedKeysAnnotation)
		if len(i) > 0 {
			annotations.AddAnnotations(owner, map[string]string{meshv1.IssuedKeysAnnotation: string(encoded)})
		}
	})
}
