package reconcile

import (
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// writeTTL is how long a write is remembered. A cache normally shows it within a second.
const writeTTL = time.Minute

// Writes remembers the last resourceVersion that a controller has written of each object. Nil remembers nothing.
type Writes struct{ versions *cache.Expiring }

// NewWrites returns an empty Writes.
func NewWrites() *Writes { return &Writes{versions: cache.NewExpiring()} }

// Add takes an object as a write has returned it.
func (w *Writes) Add(obj client.Object) {
	if w != nil {
		w.versions.Set(obj.GetUID(), obj.GetResourceVersion(), writeTTL)
	}
}

// CacheIsBehind reports whether obj is older than the last write to it. A reconcile could then only repeat that
// write. This saves work, and no step may rely on it.
func (w *Writes) CacheIsBehind(obj client.Object) bool {
	if w == nil {
		return false
	}
	stored, _ := w.versions.Get(obj.GetUID())
	version, _ := stored.(string)
	order, err := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), version)
	return err == nil && order < 0
}
